"""On the cluster, with real Paddle: the start, the recovery from a killed rank, and the end."""

import os
import random
import re
import signal
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.api import batch_path, fresh_namespace, jobs_path, pods_path, status_of, when
from benchmarks.creation import indexed_job
from benchmarks.marks import PROGRAMS, last_mark
from benchmarks.results import US, Comparison, Result
from paddlecrew.api.model import Json
from paddlecrew_trainer.digits import write_digits
from tests.cluster import Cluster, wait_until
from tests.jobs import job

PEER = "Indexed Job with launch"
PODS = 2
SCRIPT = ["python", str(PROGRAMS / "collective.py"), "/data"]
MNIST = ["paddlecrew-train", "mnist", "--data=/data/mnist", "--output=/data/out", "--passes=9999"]
_TRAINING_SECONDS = 28


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    rows = [
        Comparison(f"Apply until each of {options.ranks} ranks has done a step", "s", {PEER: 2}),
        Comparison("A rank of a plain script is killed, until each has done a step again", "s", {PEER: 3}),
        Comparison("The last rank exits, until status says Succeeded", "s", {PEER: 2}),
    ]
    recipe = Comparison("A rank of mnist is killed, until each has done a step again", "s", {PEER: 3})
    with Cluster(folder) as cluster:
        cluster.install_chart()
        # Only the peer depends on the pods' status, so the process node's deliberate lag would be unfair.
        cluster.delay_status(0)
        for _ in range(options.runs):
            for contender in (US, PEER):
                with fresh_namespace(cluster) as namespace:
                    for row, seconds in zip(rows, _round(cluster, namespace, contender, options.ranks), strict=True):
                        row.add(contender, seconds)
                with fresh_namespace(cluster) as namespace:
                    recipe.add(contender, _recipe_recovery(cluster, namespace, contender, options.ranks))
    yield from (*rows, recipe)


def _apply(cluster: Cluster, namespace: str, contender: str, ranks: int, command: list[str]) -> str:
    if contender == US:
        trainer = {"replicas": PODS, "processes": ranks // PODS}
        cluster.api.request(
            "POST", jobs_path(namespace), job(command=command, trainer=trainer, volume={"output": "out"})
        )
        return jobs_path(namespace)
    cluster.api.request("POST", batch_path(namespace), _peer("first", ranks, command))
    return batch_path(namespace)


@contextmanager
def _recovering(cluster: Cluster, namespace: str, contender: str, ranks: int, command: list[str]) -> Iterator[None]:
    """The peer has no recovery of its own, so its Job is made anew the moment that a pod has failed."""
    if contender == US:
        yield
        return
    failed = when(cluster, pods_path(namespace), lambda event: status_of(event).get("phase") == "Failed")
    yield
    failed.result(120)
    cluster.api.request("POST", batch_path(namespace), _peer("second", ranks, command))
    cluster.api.request("DELETE", f"{batch_path(namespace)}/first", {"propagationPolicy": "Background"})


def _recipe_recovery(cluster: Cluster, namespace: str, contender: str, ranks: int) -> float:
    data = cluster.create_claim(namespace)
    write_digits(data / "mnist")
    _apply(cluster, namespace, contender, ranks, MNIST)

    def logs_with(pattern: str) -> int:
        logs = [*data.glob("out/logs/*/log.txt"), *data.glob("launch-*/workerlog.*")]
        return sum(bool(re.search(pattern, log.read_text(errors="replace"))) for log in logs)

    wait_until(lambda: logs_with("accuracy") == ranks, "a checkpoint", 120)
    # As in any real run, the fault comes after the start is over and our standbys are ready.
    time.sleep(_TRAINING_SECONDS if contender == US else 0)
    environments = {pid: Path(f"/proc/{pid}/environ").read_bytes() for pid in cluster.pids(namespace)}
    (victim,) = (
        pid for pid, text in environments.items() if b"PADDLE_TRAINER_ID=1\0" in text and b"_WAITING=" not in text
    )
    with _recovering(cluster, namespace, contender, ranks, MNIST):
        os.kill(victim, signal.SIGKILL)
        killed = time.time()
    wait_until(lambda: logs_with(r"resumed from[^$]*?\npass") == ranks, "a step", 120, 0.02)
    return time.time() - killed


def _round(cluster: Cluster, namespace: str, contender: str, ranks: int) -> Iterator[float]:
    marks, began = cluster.create_claim(namespace), time.time()
    path = _apply(cluster, namespace, contender, ranks, SCRIPT)
    yield last_mark(marks, "step", ranks) - began

    with _recovering(cluster, namespace, contender, ranks, SCRIPT):
        (marks / "die").touch()
    yield last_mark(marks, "step", ranks) - last_mark(marks, "death", 1)

    succeeded = when(cluster, path, _has_succeeded)
    (marks / "end").touch()
    yield succeeded.result(120) - last_mark(marks, "exit", ranks)


def _has_succeeded(event: bytes) -> bool:
    conditions = status_of(event).get("conditions", [])
    return any(each["type"] in ("Succeeded", "Complete") and each["status"] == "True" for each in conditions)


def _peer(name: str, ranks: int, command: list[str]) -> Json:
    # Addresses that are known beforehand stand in for a headless Service, and spare the peer any wait for DNS.
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    env = [{"name": "INDEX", "valueFrom": index}, {"name": "POD_IP", "value": "127.0.2.1$(INDEX)"}]
    # Its usual ports are among those that Linux gives to outgoing connections, which could take one first.
    env += [{"name": "PORT_RANGE", "value": "13000:19000"}]
    env += [{"name": "HOME", "value": "/tmp"}, {"name": "OMP_NUM_THREADS", "value": "1"}]
    launch = [
        "python",
        "-m",
        "paddle.distributed.launch",
        f"--master=127.0.2.10:{random.randrange(12_000, 13_000)}",
        f"--log_dir=/data/launch-{name}-$(INDEX)",
    ]
    launch += [f"--nnodes={PODS}", "--rank=$(INDEX)", f"--nproc_per_node={ranks // PODS}"]
    # The launcher wants a file that ends in .py, and starts the interpreter itself.
    script = command[1:] if command is SCRIPT else [str(PROGRAMS / "train.py"), *command[1:]]
    container = {"command": launch + script, "env": env, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}]
    return indexed_job(name, PODS, container, volumes=volumes, terminationGracePeriodSeconds=0)
