"""`paddlecrew data put` beside `kubectl cp`, to the same claim. Each command finds its pod running."""

import os
import random
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import US, Bound, Comparison, Result
from tests.cluster import Cluster
from tests.cluster.programs import find_program

PEER = "kubectl cp"
SMALL_FILES, LARGE_BYTES = 20_000, 2_000_000_000
_PADDLECREW = str(Path(sys.executable).with_name("paddlecrew"))


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    source = folder / "source"
    write_files(source)
    small = Comparison(f"Put {SMALL_FILES:,} files of 1 to 8 kB", "s", {PEER: 2})
    large = Comparison("Put one file of 2 GB", "s", {PEER: 1})
    again = Comparison("Put both again, after one small file changed", "s", {PEER: 10})
    with Cluster(folder / "cluster", nodes=1) as cluster:
        volume = cluster.create_claim("default")
        _start_shell(cluster)
        environment = cluster.env | {"XDG_CACHE_HOME": str(folder / "cache")}

        def put(contender: str, part: str, dest: str) -> float:
            command = {
                US: [_PADDLECREW, "data", "put", str(source / part), dest],
                PEER: [find_program("kubectl"), "cp", f"{source / part}/.", f"shell:/data/{dest}"],
            }[contender]
            os.sync()  # Nobody pays for what the last one left to the disk.
            began = time.perf_counter()
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - began

        (source / "empty").mkdir()
        yield Bound("A put that has to start its helper pod", "s", put(US, "empty", "empty"))
        for run in range(options.runs):
            for contender in (PEER, US) if run % 2 else (US, PEER):
                dest = f"{contender.split()[0]}-{run}"
                (volume / dest).mkdir()
                put(contender, "empty", f"{dest}/empty")
                small.add(contender, put(contender, "small", f"{dest}/small"))
                large.add(contender, put(contender, "large", f"{dest}/large"))
                _change_unseen(source / "small/0/0.bin")
                again.add(contender, put(contender, "", dest))
                subprocess.run(["diff", "--recursive", "--brief", source, volume / dest], check=True)
                # The small files stay, since ext4 is slow to hand out inodes that were freed a moment ago.
                shutil.rmtree(volume / dest / "large")
    yield from (small, large, again)


def write_files(source: Path) -> None:
    chance = random.Random(0)
    for number in range(SMALL_FILES):
        path = source / "small" / str(number % 100) / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randint(1000, 8000)))
    (source / "large").mkdir()
    with open(source / "large/large.bin", "wb") as file:
        for _ in range(LARGE_BYTES // 10**6):
            file.write(os.urandom(10**6))


def _change_unseen(path: Path) -> None:
    """Its size and date stay."""
    before = path.stat()
    path.write_bytes(os.urandom(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _start_shell(cluster: Cluster) -> None:
    mounts = [{"name": "data", "mountPath": "/data"}]
    spec = {
        "containers": [{"name": "shell", "image": "any", "command": ["sleep", "3600"], "volumeMounts": mounts}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}],
    }
    cluster.api.request("POST", "/api/v1/namespaces/default/pods", {"metadata": {"name": "shell"}, "spec": spec})
    cluster.kubectl("wait", "--for=condition=Ready", "pod/shell")
