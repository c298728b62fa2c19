"""With two replicas, the operator outlasts its node."""

import json
import time

import pytest

from paddlecrew.controller.leader_election import LEADER
from tests.cluster import Cluster, wait_until
from tests.cluster.base import OPERATOR_NAMESPACE, RELEASE
from tests.cluster.programs import CHECKOUT
from tests.e2e.outages import OPERATOR_PODS
from tests.jobs import job, python

TAKEOVER_SECONDS = 20
WAIT = ["-n", OPERATOR_NAMESPACE, "--wait", "--timeout=4m"]
# The shared cluster keeps other pods off its first node.
ANY_NODE = [{"key": "operator", "operator": "Exists"}]


def upgrade(cluster, **operator):
    values = json.dumps({"operator": {"replicas": 2, "tolerations": ANY_NODE, **operator}})
    cluster.helm("upgrade", RELEASE, str(CHECKOUT / "charts/paddlecrew"), "--reset-values", "--set-json", values, *WAIT)


def operators(cluster, selector=""):
    return cluster.api.request("GET", f"{OPERATOR_PODS}?labelSelector={selector}")["items"]


def nodes_of(pods):
    """Of those that stay."""
    return [pod["spec"].get("nodeName") for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def leaders_node(cluster):
    (node,) = wait_until(lambda: nodes_of(operators(cluster, LEADER)), "a leader")
    return node


@pytest.fixture
def two_replicas(cluster):
    revision = json.loads(cluster.helm("status", RELEASE, "-n", OPERATOR_NAMESPACE, "-o", "json").stdout)["version"]
    try:
        upgrade(cluster)
        yield
    finally:
        cluster.clear_faults()
        cluster.kubectl("uncordon", *cluster.nodes)
        cluster.helm("rollback", RELEASE, str(revision), *WAIT)


def test_a_standby_takes_over_from_a_dead_node_and_upgrades_and_drains_finish(here, cluster, two_replicas):
    data = cluster.create_claim(here.name)
    doomed = leaders_node(cluster)
    (survivor,) = set(nodes_of(operators(cluster))) - {doomed}
    template = {"spec": {"nodeSelector": {"kubernetes.io/hostname": survivor}, "tolerations": ANY_NODE}}
    for name in ("ends", "goes-on"):
        here.apply(job(name, command=python("wait_for('end')"), template=template, volume={"output": name}))
    for name in ("ends", "goes-on"):
        here.runs(name=name)

    # Harder than a power cut: nothing tells an agent that its connection is dead, and the old leader comes back.
    cluster.freeze_node(doomed)
    began = time.monotonic()
    (data / "ends/end").touch()
    assert here.reaches("Succeeded", "ends")["failures"] == []
    print(f"a job's end was stored {time.monotonic() - began:.1f} s after the leader's node died")
    assert time.monotonic() - began < TAKEOVER_SECONDS
    assert [pod["spec"]["nodeName"] for pod in operators(cluster, LEADER)] == [survivor]

    # The dead node's pod cannot end meanwhile.
    upgrade(cluster, requestsPerSecond=999)
    cluster.thaw_node(doomed)
    drained = leaders_node(cluster)
    cluster.kubectl("drain", drained, "--pod-selector=app.kubernetes.io/component=operator", "--timeout=4m")

    (data / "goes-on/end").touch()
    status = here.reaches("Succeeded", "goes-on")
    assert (status["attempt"], status["failures"]) == (0, [])
    assert leaders_node(cluster) != drained


@pytest.mark.stand_in("it needs a cluster that has nothing of ours yet")
def test_a_first_install_with_a_standby_finishes(tmp_path):
    with Cluster(tmp_path / "cluster", nodes=2) as cluster:
        cluster.install_chart("--set=operator.replicas=2")
        assert leaders_node(cluster) in nodes_of(operators(cluster))
        assert len(operators(cluster)) == 2
