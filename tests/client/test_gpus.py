import pytest

from paddlecrew.client.doctor import checks
from paddlecrew.client.jobs.gpus import devices_of
from paddlecrew.kube.connection import Connection
from tests.cli.shell import paddlecrew
from tests.jobs import job

GPU = "nvidia.com/gpu"
FORBIDDEN = 403, {"message": 'cannot list resource "pods"'}


def page(*items):
    return 200, {"items": items, "metadata": {}}


def container(gpus, kind=GPU, **more):
    return {"resources": {"requests": {kind: str(gpus), "cpu": "500m"}}, **more}


def pod(gpus, node="a", uid="", kind=GPU):
    metadata = {"namespace": "team", "labels": {"paddlecrew.io/job-uid": uid}}
    return {"metadata": metadata, "spec": {"nodeName": node, "containers": [container(gpus, kind), {}]}}


def node(name, gpus, ready="True", **spec):
    status = {"conditions": [{"type": "Ready", "status": ready}], "allocatable": {GPU: str(gpus), "rdma/hca": "1k"}}
    return {"metadata": {"name": name}, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("before", "held"),
    [([container(1)], 2), ([container(4)], 4), ([container(1, restartPolicy="Always"), container(4)], 5)],
)
def test_a_pod_holds_what_the_scheduler_sets_aside_for_it(before, held):
    assert devices_of({"spec": {"initContainers": before, "containers": [container(2)]}}) == {GPU: held}


@pytest.mark.parametrize(
    ("pods", "verdict", "words"),
    [
        (page(pod(3), pod(2), pod(2, "b"), pod(8, "down")), "ok", ": 5 free, at most 3 on one node"),
        (page(pod(8), pod(6, "b")), "warning", ": none free"),
        (FORBIDDEN, "unknown", "; how many are free is not known, as you may not list the pods of all namespaces"),
    ],
)
def test_the_doctor_counts_free_gpus_on_the_nodes_that_take_pods(server, pods, verdict, words):
    nodes = page(node("a", 8), node("b", 4), node("down", 8, "Unknown"), node("drained", 8, unschedulable=True))
    server.answers = [nodes, pods]
    (found,) = checks._gpus(Connection(kubeconfig=server.kubeconfig()))
    assert (found.verdict, found.text) == (verdict, f"12 {GPU}, at most 8 on one node{words}")


@pytest.mark.parametrize(
    ("pods", "shown"),
    [
        (page(pod(4, uid="a"), pod(4, uid="gone"), pod(1, uid="c", kind="amd.com/gpu")), ["4/13", "-", "1/1"]),
        (FORBIDDEN, ["?/13", "-", "-"]),
    ],
)
def test_a_wide_list_shows_the_gpus_that_each_job_holds_and_wants(server, monkeypatch, pods, shown):
    monkeypatch.setenv("KUBECONFIG", str(server.kubeconfig()))
    jobs = [job("a", trainer={"replicas": 2, "gpu": 4, "spares": 1}, pserver={"gpu": 1}), job("b"), job("c")]
    for each in jobs:
        own = each["metadata"]
        own |= {"namespace": "team", "uid": own["name"], "creationTimestamp": "2027-01-01T00:00:00Z"}
    server.answers = [page(*jobs), pods]
    titles, *rows = map(str.split, paddlecrew("list -n team -o wide").stdout.splitlines())
    assert [row[titles.index("GPUS")] for row in rows] == shown
