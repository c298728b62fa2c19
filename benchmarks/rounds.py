"""On the cluster, with real Paddle: the start, the recovery from a killed rank, and the end."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.api import batch_path, fresh_namespace, jobs_path, pods_path, status_of, when
from benchmarks.creation import indexed_job
from benchmarks.marks import PROGRAMS, last_mark
from benchmarks.results import US, Comparison, Result
from paddlecrew.api.model import Json
from tests.cluster import Cluster
from tests.cluster.addresses import free_ports
from tests.jobs import job

PEER = "Indexed Job with launch"
PODS = 2
SCRIPT = [str(PROGRAMS / "collective.py"), "/data"]


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    rows = [
        Comparison(f"Apply until each of {options.ranks} ranks has done a step", "s", {PEER: 2}),
        Comparison("A rank is killed, until each has done a step again", "s", {PEER: 3}),
        Comparison("The last rank exits, until status says Succeeded", "s", {PEER: 2}),
    ]
    with Cluster(folder) as cluster:
        cluster.install_chart()
        # Only the peer depends on the pods' status, so the process node's deliberate lag would be unfair.
        cluster.delay_status(0)
        for _ in range(options.runs):
            for contender in (US, PEER):
                with fresh_namespace(cluster) as namespace:
                    for row, seconds in zip(rows, _round(cluster, namespace, contender, options.ranks), strict=True):
                        row.add(contender, seconds)
    yield from rows


def _round(cluster: Cluster, namespace: str, contender: str, ranks: int) -> Iterator[float]:
    marks, ours = cluster.create_claim(namespace), contender == US
    path = jobs_path(namespace) if ours else batch_path(namespace)
    trainer = {"replicas": PODS, "processes": ranks // PODS}
    began = time.time()
    cluster.api.request(
        "POST", path, job(command=["python", *SCRIPT], trainer=trainer, volume={}) if ours else _peer("first", ranks)
    )
    yield last_mark(marks, "step", ranks) - began

    failed = (
        None if ours else when(cluster, pods_path(namespace), lambda event: status_of(event).get("phase") == "Failed")
    )
    (marks / "die").touch()
    if failed:
        failed.result(120)
        cluster.api.request("POST", path, _peer("second", ranks))
        cluster.api.request("DELETE", f"{path}/first", {"propagationPolicy": "Background"})
    yield last_mark(marks, "step", ranks) - last_mark(marks, "death", 1)

    succeeded = when(cluster, path, _has_succeeded)
    (marks / "end").touch()
    yield succeeded.result(120) - last_mark(marks, "exit", ranks)


def _has_succeeded(event: bytes) -> bool:
    conditions = status_of(event).get("conditions", [])
    return any(each["type"] in ("Succeeded", "Complete") and each["status"] == "True" for each in conditions)


def _peer(name: str, ranks: int) -> Json:
    # Addresses that are known beforehand stand in for a headless Service, and spare the peer any wait for DNS.
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    env = [{"name": "INDEX", "valueFrom": index}, {"name": "POD_IP", "value": "127.0.2.1$(INDEX)"}]
    env += [{"name": "HOME", "value": "/tmp"}, {"name": "OMP_NUM_THREADS", "value": "1"}]
    launch = [
        "python",
        "-m",
        "paddle.distributed.launch",
        f"--master=127.0.2.10:{free_ports(1)[0]}",
        "--log_dir=/tmp/log",
    ]
    launch += [f"--nnodes={PODS}", "--rank=$(INDEX)", f"--nproc_per_node={ranks // PODS}"]
    container = {"command": launch + SCRIPT, "env": env, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}]
    return indexed_job(name, PODS, container, volumes=volumes, terminationGracePeriodSeconds=0)
