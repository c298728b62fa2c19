#!/bin/sh
# Puts the test cluster's programs in $1/cluster/bin, and Python 3.8 with pytest in $1/python38.
set -eu

mkdir -p "$1"
tools=$(cd "$1" && pwd)
programs="etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm bwrap"
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

create() {
    prefix=$1
    shift
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

missing=
for program in $programs; do
    [ -x "$tools/cluster/bin/$program" ] || missing="$missing $program"
done
if [ -n "$missing" ] && [ -n "$conda" ]; then
    create "$tools/cluster" kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd bubblewrap
elif [ -n "$missing" ]; then
    mkdir -p "$tools/cluster/bin"
    for program in $missing; do
        if ! found=$(command -v "$program"); then
            echo "The test cluster needs $program. Install micromamba, mamba or conda, or put these on PATH: $programs" >&2
            exit 1
        fi
        ln -sf "$found" "$tools/cluster/bin/$program"
    done
fi

if [ -x "$tools/python38/bin/pytest" ]; then
    exit 0
elif [ -n "$conda" ]; then
    create "$tools/python38" python=3.8 pytest pytest-timeout
elif command -v python3.8 >/dev/null; then
    python3.8 -m venv --clear "$tools/python38"
    "$tools/python38/bin/pip" install --quiet pytest pytest-timeout
else
    echo "The agent's tests need Python 3.8. Install micromamba, mamba or conda, or put python3.8 on PATH." >&2
    exit 1
fi
