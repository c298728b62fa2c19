"""No network plugin runs here, so this reads the policies as one would, under a default-deny in every namespace."""

import pytest

from tests.chart.helm import manifests

pytestmark = pytest.mark.slow

NAMESPACE_NAME = "kubernetes.io/metadata.name"


@pytest.fixture(scope="module")
def objects():
    return manifests({"networkPolicy": {"operator": True, "jobNamespaces": ["a", "b"]}}, "-n", "system")


def selects(selector, labels):
    required = [each["key"] for each in selector.get("matchExpressions", [])]
    return selector.get("matchLabels", {}).items() <= labels.items() and all(key in labels for key in required)


def admits(objects, own, other, port, direction, side):
    def is_other(peer):
        spaces = peer.get("namespaceSelector", {"matchLabels": {NAMESPACE_NAME: own[0]}})
        return selects(spaces, {NAMESPACE_NAME: other[0]}) and selects(peer.get("podSelector", {}), other[1])

    return any(
        (side not in rule or any(map(is_other, rule[side])))
        and ("ports" not in rule or any(each["port"] == port for each in rule["ports"]))
        for policy in objects
        if policy["kind"] == "NetworkPolicy" and policy["metadata"]["namespace"] == own[0]
        if selects(policy["spec"]["podSelector"], own[1])
        for rule in policy["spec"][direction]
    )


@pytest.mark.parametrize(
    ("source", "target", "port", "allowed"),
    [
        ("rank", "rank", 23456, True),
        ("rank", "operator", 8080, True),
        ("rank", "outside", 53, True),
        ("operator", "outside", 6443, True),
        ("outside", "operator", 8081, True),
        ("rank", "operator", 8081, False),
        ("rank", "foreign rank", 23456, False),
        ("neighbour", "rank", 23456, False),
        ("rank", "outside", 443, False),
    ],
)
def test_only_what_a_job_needs_gets_through(objects, source, target, port, allowed):
    operator = next(each for each in objects if each["kind"] == "Deployment")["spec"]["template"]["metadata"]["labels"]
    job = {"paddlecrew.io/job": "x"}
    pods = {"rank": ("a", job), "foreign rank": ("b", job), "neighbour": ("a", {}), "operator": ("system", operator)}
    start, end = (pods.get(name, ("open", {})) for name in (source, target))
    leaves = source in ("outside", "neighbour") or admits(objects, start, end, port, "egress", "to")
    arrives = target == "outside" or admits(objects, end, start, port, "ingress", "from")
    assert (leaves and arrives) == allowed
