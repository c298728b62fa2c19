"""`paddlecrew data put` beside `kubectl cp`, to the same claim. Each command finds its pod running."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.delay import delayed
from benchmarks.results import US, Bound, Comparison, Result
from tests.cluster import Cluster
from tests.cluster.programs import find_program

PEER = "kubectl cp"
SMALL_FILES, LARGE_BYTES = 20_000, 2_000_000_000
_SHARDS = 100
_PADDLECREW = str(Path(sys.executable).with_name("paddlecrew"))


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    source = folder / "source"
    write_files(source)
    (source / "empty").mkdir()
    (source / "shards").mkdir()
    for number in range(_SHARDS):
        (source / f"shards/{number}.bin").write_bytes(os.urandom(5 * 10**6))
    with Cluster(folder / "cluster", nodes=1) as cluster:
        volume = cluster.create_claim("default")
        _start_shell(cluster)
        near = cluster.env | {"XDG_CACHE_HOME": str(folder / "cache")}
        yield Bound("A put that has to start its helper pod", "s", _put(US, source / "empty", "empty", near))
        yield from _compare(source, volume, near, options.runs, "")
        config = json.loads(cluster.kubeconfig.read_text())
        server = config["clusters"][0]["cluster"]
        address, _, port = server["server"].rpartition(":")
        with delayed(int(port), 0.03) as relay:
            server["server"] = f"{address}:{relay}"
            (folder / "far").write_text(json.dumps(config))
            yield from _compare(
                source, volume, near | {"KUBECONFIG": str(folder / "far")}, options.runs, ", 30 ms away"
            )


def _compare(source: Path, volume: Path, environment: dict[str, str], runs: int, where: str) -> Iterator[Result]:
    rows = {
        "small": Comparison(f"Put {SMALL_FILES:,} files of 1 to 8 kB{where}", "s", {PEER: 2}),
        "shards": Comparison(f"Put {_SHARDS} files of 5 MB{where}", "s", {PEER: None}),
        "large": Comparison(f"Put one file of 2 GB{where}", "s", {PEER: 1}),
    }
    again = Comparison(f"Put all again, after one small file changed{where}", "s", {PEER: 10})
    for run in range(runs):
        for contender in (PEER, US) if run % 2 else (US, PEER):
            dest = Path(tempfile.mkdtemp(dir=volume))
            dest.chmod(0o777)
            _put(contender, source / "empty", f"{dest.name}/empty", environment)
            for part, row in rows.items():
                row.add(contender, _put(contender, source / part, f"{dest.name}/{part}", environment))
            _change_unseen(source / "small/0/0.bin")
            again.add(contender, _put(contender, source, dest.name, environment))
            subprocess.run(["diff", "--recursive", "--brief", source, dest], check=True)
            # The small files stay, since ext4 is slow to hand out inodes that were freed a moment ago.
            shutil.rmtree(dest / "large")
            shutil.rmtree(dest / "shards")
    yield from (*rows.values(), again)


def _put(contender: str, source: Path, dest: str, environment: dict[str, str]) -> float:
    command = {
        US: [_PADDLECREW, "data", "put", str(source), dest],
        PEER: [find_program("kubectl"), "cp", f"{source}/.", f"shell:/data/{dest}"],
    }[contender]
    os.sync()  # Nobody pays for what the last one left to the disk.
    began = time.perf_counter()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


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
