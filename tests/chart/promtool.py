"""Running Prometheus's own checker."""

import shutil
import subprocess

from tests.cluster.programs import CHECKOUT


def promtool(*args, input=""):
    program = shutil.which("promtool") or CHECKOUT / ".tools/prometheus/usr/bin/promtool"
    done = subprocess.run([program, *args], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
