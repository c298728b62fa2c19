#!/bin/sh
# Usage: unpack-debian.sh [--with-dependencies | --suite SUITE] FOLDER PACKAGE...
# Unpacks Debian packages into FOLDER, which appears whole or not at all. Needs no root, and installs nothing.
set -eu

fetch=download suite=
if [ "$1" = --with-dependencies ]; then
    # Only those that this machine lacks.
    fetch="install --download-only --reinstall --no-install-recommends -o Debug::NoLocking=1"
    shift
elif [ "$1" = --suite ]; then
    suite=$2
    shift 2
fi
folder=$1
shift
mkdir -p "$(dirname "$folder")"
work=$(realpath "$(mktemp -d "$folder.XXXXXX")")
trap 'rm -rf "$work"' EXIT

# With lists of its own, since the machine's may be absent or stale, and only root can refresh those.
apt() {
    apt-get -qq ${suite:+-o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-} \
        -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

mkdir -p "$work/lists/partial" "$work/cache" "$work/files"
if [ "$suite" ]; then
    # From the mirror that this machine uses.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' | grep -m 1 '/debian/$')
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" > "$work/sources.list"
fi
apt update
(cd "$work" && apt -o Dir::Cache::Archives="$work" $fetch "$@")
for package in "$work"/*.deb; do
    dpkg-deb --extract "$package" "$work/files"
done
touch "$work/files"
rm -rf "$folder"
mv "$work/files" "$folder"
