import contextlib
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import Cluster, wait_until
from tests.cluster.programs import CHECKOUT

pytestmark = pytest.mark.slow

OWNER = """
import pathlib, sys
from tests.cluster import Cluster
with Cluster(pathlib.Path(sys.argv[1]), nodes=1) as cluster:
    cluster.kubectl("run", "pod", "--image=any", "--", "sleep", "600")
    cluster.kubectl("wait", "--for=condition=Ready", "pod/pod", "--timeout=60s")
    print(*cluster.pids("default"), flush=True)
    sys.stdin.read()
"""


def descendants(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found += [int(status.parent.name), *descendants(status.parent.name)]
    return found


def test_a_second_cluster_runs_beside_the_first_and_dies_with_its_killed_owner(bare_cluster, tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        container, family = int(owner.stdout.readline()), descendants(owner.pid)
        assert container in family
        assert bare_cluster.pids("default") == []
        pidfds = [os.pidfd_open(pid) for pid in family]
        owner.kill()
    wait_until(lambda: len(select.select(pidfds, [], [], 0)[0]) == len(pidfds), "every process to end")
    for pidfd in pidfds:
        os.close(pidfd)


def test_a_folder_holds_one_cluster_at_a_time(bare_cluster):
    with pytest.raises(RuntimeError, match="already running"), Cluster(bare_cluster.folder):
        pass
    assert bare_cluster.kubectl("get", "nodes", "-o", "name").stdout.count("node/") == 3
