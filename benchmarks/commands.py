"""How soon the commands answer, as whole processes, beside `kubectl get tj` with its discovery cached."""

import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.api import jobs_path, post_all, wait_until_quiet
from benchmarks.results import US, Comparison, Result
from tests.cluster import Cluster
from tests.cluster.programs import find_program
from tests.jobs import ROOT, job

KUBECTL = "kubectl get tj"
_TRIES_A_RUN = 5
_STATUS = {
    "phase": "Running",
    "startTime": "2027-01-01T00:00:00Z",
    "ranks": {"total": 8, "running": 8, "runningIndexes": "0-7", "summary": "8/8 running"},
    "progress": {
        "step": 640,
        "steps": 1000,
        "summary": "step 640/1000",
        "metrics": {"loss": 0.31, "accuracy": 0.9},
        "curve": "loss=" + " ".join(f"{10 * step}:{1 / step:.4g}" for step in range(1, 65)),
    },
}


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    few, many = (7, 600) if options.untuned else (10, 1000)
    with Cluster(folder, nodes=0) as cluster:
        cluster.kubectl("apply", "-f", str(ROOT / "crds/trainingjobs.yaml"))
        cluster.kubectl("wait", "--for=condition=Established", "crd/trainingjobs.paddlecrew.io")
        # People's kubeconfigs are YAML, which takes us longer to read than the test cluster's JSON.
        cluster.kubeconfig.write_text(cluster.kubectl("config", "view", "--raw").stdout)
        _add_jobs(cluster, range(few))
        rows = {"--help": 1 / 3, "list": 1 / 10, "status job-0": None}
        yield from (_compare(cluster, line, few, must, options.runs) for line, must in rows.items())
        _add_jobs(cluster, range(few, many))
        yield _compare(cluster, "list", many, 1 / 10, options.runs)


def _add_jobs(cluster: Cluster, numbers: range) -> None:
    jobs = [job(f"job-{number}", trainer={"replicas": 8}, volume={}) for number in numbers]
    for stored in post_all(cluster, [(jobs_path("default"), each) for each in jobs])[1]:
        path = f"{jobs_path('default')}/{stored['metadata']['name']}/status"
        cluster.api.request("PUT", path, stored | {"status": _STATUS})
    wait_until_quiet()


def _compare(cluster: Cluster, line: str, jobs: int, must: float | None, runs: int) -> Comparison:
    row = Comparison(f"paddlecrew {line}, with {jobs} jobs", "s", {KUBECTL: must})
    commands = {
        US: [str(Path(sys.executable).with_name("paddlecrew")), *line.split()],
        KUBECTL: [find_program("kubectl"), "get", "tj"],
    }
    # The first try fills the caches.
    for timed in [False] + [True] * _TRIES_A_RUN * runs:
        for contender, command in commands.items():
            began = time.perf_counter()
            subprocess.run(command, env=cluster.env, stdout=subprocess.DEVNULL, check=True)
            if timed:
                row.add(contender, time.perf_counter() - began)
    return row
