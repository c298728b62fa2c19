"""On the cluster, with real Paddle and Kubernetes' default grace for a node: the recovery from a node's death."""

import random
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.api import fresh_namespace, jobs_path, pods_path
from benchmarks.marks import last_mark
from benchmarks.results import US, Bound, Comparison, Result
from benchmarks.rounds import PODS, SCRIPT
from paddlecrew.manifests import labels
from tests.cluster import Cluster, wait_until
from tests.e2e.outages import operator_pod
from tests.jobs import job

PEER = "the same job with no spare"
GRACE_SECONDS = 50


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    row = Comparison(f"A node dies, until each of {options.ranks} ranks has done a step again", "s", {PEER: None})
    with Cluster(folder, nodes=PODS + 2, node_grace_seconds=GRACE_SECONDS) as cluster:
        cluster.install_chart()
        cluster.kubectl("cordon", operator_pod(cluster)["spec"]["nodeName"])
        # Kubernetes' grace decides the peer's time, so it varies little, and a run takes a minute.
        for contender in (*[US] * options.runs, PEER):
            with fresh_namespace(cluster) as namespace:
                row.add(contender, _recovery(cluster, namespace, int(contender == US), options))
    yield from (row, Bound("The same, with a spare", "s", median(row.samples[US]), 15))


def _recovery(cluster: Cluster, namespace: str, spares: int, options: Namespace) -> float:
    marks, ranks = cluster.create_claim(namespace), options.ranks
    # A pod takes most of a node's pretend cores, and so has the node to itself.
    trainer = {"replicas": PODS, "processes": ranks // PODS, "cpu": 40, "spares": spares}
    resource = job(command=SCRIPT, trainer=trainer, volume={}, env=[{"name": "OMP_NUM_THREADS", "value": "1"}])
    cluster.api.request("POST", jobs_path(namespace), resource)
    last_mark(marks, "step", ranks)

    def ready_spares() -> int:
        return cluster.api.request("GET", f"{jobs_path(namespace)}/job")["status"].get("spares", {}).get("ready", 0)

    wait_until(lambda: ready_spares() == spares, "the spare")
    # A real fault comes at any moment between two knocks, and not before the first.
    time.sleep(random.uniform(2, 3))
    victim = f"{labels.INDEX}%3D{0 if options.untuned else 1}"
    (pod,) = cluster.api.request("GET", f"{pods_path(namespace)}?labelSelector={victim}")["items"]
    died = time.time()
    cluster.freeze_node(pod["spec"]["nodeName"])
    seconds = last_mark(marks, "step", ranks) - died
    cluster.clear_faults()
    return seconds
