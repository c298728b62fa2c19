"""Things that happen to the operator and to ranks."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.cluster import wait_until
from tests.cluster.cluster import OPERATOR_NAMESPACE
from tests.cluster.https import StatusError

OPERATOR_PODS = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods"


def kill_rank(cluster, namespace, pod):
    ranks = [pid for pid in cluster.pids(namespace, pod) if b"RANK_ID=" in Path(f"/proc/{pid}/environ").read_bytes()]
    os.kill(ranks[-1], signal.SIGKILL)


def scale_operator(cluster, replicas):
    cluster.kubectl("-n", OPERATOR_NAMESPACE, "scale", "deployment/paddlecrew", f"--replicas={replicas}")
    if replicas:
        cluster.kubectl("-n", OPERATOR_NAMESPACE, "rollout", "status", "deployment/paddlecrew", "--timeout=2m")
    else:
        wait_until(lambda: not cluster.pids(OPERATOR_NAMESPACE), "the operator to stop")


@contextmanager
def operator_down(cluster):
    scale_operator(cluster, 0)
    try:
        yield
    finally:
        scale_operator(cluster, 1)


def operator_pod(cluster):
    return cluster.api.request("GET", OPERATOR_PODS)["items"][0]


def operator_log(cluster):
    """Empty while it is being replaced."""
    with suppress(StatusError, IndexError):
        return cluster.api.request("GET", f"{OPERATOR_PODS}/{operator_pod(cluster)['metadata']['name']}/log")
    return ""
