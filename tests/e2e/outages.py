"""Things that happen to the operator."""

from contextlib import contextmanager

from tests.cluster import wait_until
from tests.cluster.cluster import OPERATOR_NAMESPACE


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
    return cluster.api.request("GET", f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods")["items"][0]


def operator_log(cluster):
    return cluster.kubectl("-n", OPERATOR_NAMESPACE, "logs", "deployment/paddlecrew", check=False).stdout
