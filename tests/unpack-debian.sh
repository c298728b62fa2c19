#!/bin/sh
# Usage: unpack-debian.sh [--with-dependencies] FOLDER PACKAGE...
# Unpacks Debian packages into FOLDER, which appears whole or not at all. Needs no root, and installs nothing.
set -eu

fetch=download
if [ "$1" = --with-dependencies ]; then
    # Only those that this machine lacks.
    fetch="install --download-only --reinstall --no-install-recommends -o Debug::NoLocking=1"
    shift
fi
folder=$1
shift
mkdir -p "$(dirname "$folder")"
work=$(realpath "$(mktemp -d "$folder.XXXXXX")")
trap 'rm -rf "$work"' EXIT

# With lists of its own, since the machine's may be absent or stale, and only root can refresh those.
apt() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

mkdir -p "$work/lists/partial" "$work/cache" "$work/files"
apt update
(cd "$work" && apt -o Dir::Cache::Archives="$work" $fetch "$@")
for package in "$work"/*.deb; do
    dpkg-deb --extract "$package" "$work/files"
done
touch "$work/files"
rm -rf "$folder"
mv "$work/files" "$folder"
