"""`paddlecrew data import` and `export` beside bare rclone, against one S3 server and the same disk."""

import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import US, Comparison, Result
from benchmarks.staging import SMALL_FILES, write_files
from tests.cluster import Cluster
from tests.staging.s3 import S3, s3_server

PEER = "rclone"
_PADDLECREW = str(Path(sys.executable).with_name("paddlecrew"))
_PARTS = {"small": f"{SMALL_FILES:,} small files", "large": "one file of 2 GB"}
# Bare rclone gets the flags that paddlecrew gives it.
_FLAGS = ["--transfers=16", "--checkers=16", "--fast-list", "--use-server-modtime", "--s3-no-check-bucket"]


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    with Cluster(folder / "cluster", nodes=1) as cluster, s3_server(folder) as s3:
        cluster.install_chart()
        volume = cluster.create_claim("default")
        secret = {"metadata": {"name": "s3"}, "stringData": s3.secret}
        cluster.api.request("POST", "/api/v1/namespaces/default/secrets", secret)
        write_files(volume / "source")
        for part, words in _PARTS.items():
            rows = [Comparison(f"{verb} {words}", "s", {PEER: 1 / 1.2}) for verb in ("Export", "Import")]
            for run in range(options.runs):
                for contender in (PEER, US) if run % 2 else (US, PEER):
                    copy = f"{contender}-{part}-{run}"
                    rows[0].add(contender, _time(cluster, s3, volume, contender, "export", f"source/{part}", copy))
                    rows[1].add(contender, _time(cluster, s3, volume, contender, "import", copy, copy))
                    subprocess.run(
                        ["diff", "--recursive", "--brief", volume / "source" / part, volume / copy], check=True
                    )
                    if part == "large":
                        s3.rclone("delete", f":s3:bucket/{copy}")
                        shutil.rmtree(volume / copy)
            yield from rows


def _time(cluster: Cluster, s3: S3, volume: Path, contender: str, verb: str, path: str, prefix: str) -> float:
    order = 1 if verb == "export" else -1
    os.sync()
    began = time.perf_counter()
    if contender == US:
        command = [_PADDLECREW, "data", verb, *[path, f"s3://bucket/{prefix}"][::order], "--secret=s3"]
        subprocess.run(command, env=cluster.env, check=True, capture_output=True)
    else:
        s3.rclone("copy", *_FLAGS, *[volume / path, f":s3:bucket/{prefix}"][::order])
    return time.perf_counter() - began
