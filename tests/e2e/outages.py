"""Things that happen to the operator and to ranks."""

import signal
from contextlib import contextmanager, suppress

from paddlecrew.controller.leader_election import LEADER
from tests.cluster import wait_until
from tests.cluster.base import OPERATOR_NAMESPACE
from tests.cluster.https import StatusError

OPERATOR_PODS = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods"
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases/paddlecrew"


def ranks_in(cluster, namespace, pod):
    """Without the commands that a pserver runs for a moment during a save."""
    found = []
    for process in cluster.processes(namespace, pod):
        with suppress(OSError):
            found += [process] if b"RANK_ID=" in process.read("environ") else []
    living = cluster.processes(namespace, pod)
    return [process for process in found if process in living]


def kill_rank(cluster, namespace, pod):
    ranks_in(cluster, namespace, pod)[-1].kill(signal.SIGKILL)


def scale_operator(cluster, replicas):
    cluster.kubectl("-n", OPERATOR_NAMESPACE, "scale", "deployment/paddlecrew", f"--replicas={replicas}")
    if replicas:
        cluster.kubectl("-n", OPERATOR_NAMESPACE, "rollout", "status", "deployment/paddlecrew", "--timeout=2m")
    else:
        wait_until(lambda: not cluster.processes(OPERATOR_NAMESPACE), "the operator to stop")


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


@contextmanager
def operator_cut_off(cluster, successor_node):
    """The operator's node loses only the API server, and a second operator starts on another."""
    old = operator_pod(cluster)
    # Without the hash, the ReplicaSet does not take the copy for one too many.
    left_out = ("pod-template-hash", LEADER)
    labels = {name: value for name, value in old["metadata"]["labels"].items() if name not in left_out}
    spec = old["spec"] | {"nodeName": successor_node, "nodeSelector": None}
    cluster.api.request("POST", OPERATOR_PODS, {"metadata": {"name": "successor", "labels": labels}, "spec": spec})
    cluster.cut_off_from_api_server(old["spec"]["nodeName"])
    try:
        wait_until(
            lambda: cluster.api.request("GET", _LEASE)["spec"].get("holderIdentity") == "successor", "a successor"
        )
        yield
    finally:
        cluster.thaw_node(old["spec"]["nodeName"])
        cluster.kubectl("-n", OPERATOR_NAMESPACE, "delete", "pods", "--all")
        scale_operator(cluster, 1)
