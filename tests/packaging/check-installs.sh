#!/bin/sh
# Installs the built wheel, and the last commit by its git URL, as a user would, and trains mnist with each.
set -eu

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/python -m paddlecrew_trainer.digits "$work/data/mnist"
cd "$work"
# Nothing of the checkout's environment may stand in for what the install lacks.
python=$(PATH=${PATH#"$checkout/.venv/bin:"} && command -v "$PYTHON")
system_path=/usr/bin:/bin

# Older pips refuse a git URL that has no host.
for source in "file://$(ls "$checkout"/dist/paddlecrew-*.whl)" "git+file://localhost$checkout"; do
    # The wheel gets the oldest Python that the package allows.
    case $source in file:*) chosen=$checkout/.tools/python310/bin/python ;; *) chosen=$python ;; esac
    "$chosen" -m venv --clear env
    env/bin/pip install --quiet "paddlecrew @ $source"
    if env/bin/pip list 2>/dev/null | grep -iE '^(paddlepaddle|kopf)'; then
        echo "The base install pulls in too much." >&2
        exit 1
    fi
    env/bin/paddlecrew template mnist > mnist.yaml
    env/bin/pip install --quiet "paddlecrew[trainer] @ $source"
    PATH=$work/env/bin:$system_path paddlecrew run mnist.yaml --volume data -o json > result.json 2> log || { tail log; exit 1; }
    env/bin/python -c '
import json, sys
accuracy = json.load(open("result.json"))["status"]["progress"]["metrics"]["accuracy"]
print(f"{sys.argv[1]}: accuracy {accuracy}")
sys.exit(accuracy < 0.9)' "$source"
done
