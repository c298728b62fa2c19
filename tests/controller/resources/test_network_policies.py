"""Jobs' NetworkPolicies, as a real API server stores them. No plugin runs here, so tests work out their effect."""

import asyncio
import uuid

import pytest
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration

from paddlecrew.api.job import PLURAL
from paddlecrew.controller.api_client import Kube
from paddlecrew.controller.host import ClusterHost
from paddlecrew.coordinator.types import Worker
from paddlecrew.kube.api import path_of
from paddlecrew.manifests.pods import ClusterDefaults
from paddlecrew.manifests.selectors import selects
from tests.cluster import Cluster, wait_until
from tests.cluster.https import StatusError
from tests.cluster.programs import CHECKOUT
from tests.jobs import job

pytestmark = pytest.mark.slow

RANK_PORT = 23456
DENY = {"podSelector": {}}


def declaring(*ports, container="main"):
    return {"spec": {"containers": [{"name": container, "image": "any", "ports": list(ports)}]}}


BOARD = declaring({"containerPort": 6006})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("isolation"), nodes=0) as cluster:
        cluster.kubectl("create", "-f", str(CHECKOUT / "crds/trainingjobs.yaml"))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster


class Scene:
    """One namespace, and the operator's host without its watches: a test tells it what has changed."""

    def __init__(self, cluster):
        self.api, self.namespace, self._kubeconfig = cluster.api, f"n{uuid.uuid4().hex[:8]}", cluster.kubeconfig
        cluster.create_namespace(self.namespace)
        self._runner = asyncio.Runner()
        self._kube = self._runner.run(self._connect())
        self.restart()

    async def _connect(self):
        configuration = Configuration()
        await config.load_kube_config(str(self._kubeconfig), client_configuration=configuration)
        return Kube(configuration, in_flight=8, per_second=1000)

    def close(self):
        self._runner.run(self._kube.close())
        self._runner.close()

    def restart(self, isolate_jobs=True):
        self.host = ClusterHost(self._kube, ClusterDefaults(cpu_image="any"), isolate_jobs)
        self._runner.run(self._see_all())

    async def _see_all(self):
        for plural in (PLURAL, "pods"):
            for each in self.items(plural):
                self.host.cache.see(plural, each)

    def path(self, plural, name=""):
        return path_of(plural, self.namespace, name)

    def items(self, plural):
        return self.api.request("GET", self.path(plural))["items"]

    def add_policy(self, spec, name="admin"):
        self.api.request("POST", self.path("networkpolicies"), {"metadata": {"name": name}, "spec": spec})

    def refuses_policies(self):
        try:
            self.add_policy(DENY, f"trial-{uuid.uuid4().hex[:8]}")
        except StatusError:
            return True

    def fill_quota(self):
        hard = {"count/networkpolicies.networking.k8s.io": "1"}
        self.api.request("POST", self.path("resourcequotas"), {"metadata": {"name": "q"}, "spec": {"hard": hard}})
        self.api.request(
            "PATCH", f"{self.path('resourcequotas', 'q')}/status", {"status": {"hard": hard, "used": hard}}
        )

    def start(self, name="job", **spec):
        return self.make_pods(self.api.request("POST", self.path(PLURAL), job(name, **spec)))

    def make_pods(self, stored, attempt=0):
        self.host.cache.see(PLURAL, stored)
        parsed = self.host.runtime.jobs[f"{self.namespace}/{stored['metadata']['uid']}"].job
        places = [(role, 0) for role in parsed.spec.roles()] + [("trainer", 1)]
        name, revision = parsed.metadata.name, parsed.spec.revision
        workers = [Worker(f"{name}-{role}-{index}-{attempt}", role, index, attempt, revision) for role, index in places]
        return self._runner.run(self.host.create(parsed, workers))

    def in_control(self, work):
        async def run():
            self.host.runtime.listening_since = 1
            await work()
            self.host.runtime.listening_since = None

        self._runner.run(run())

    def check(self):
        self.in_control(lambda: self.host.isolation.check(self.namespace))

    def lose_job(self, stored):
        async def lose():
            before = asyncio.all_tasks()
            self.host.cache.lose(PLURAL, stored["metadata"]["uid"])
            await asyncio.gather(*asyncio.all_tasks() - before)

        self.in_control(lose)

    def admits(self, source, target, port=RANK_PORT, protocol="TCP"):
        """`source` is a pod's name, "neighbour", or "stranger": one of another namespace, with the target's labels."""
        pods = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in self.items("pods")} | {"neighbour": {}}

        def is_source(peer):
            return source != "stranger" and selects(peer["podSelector"], pods[source])

        specs = [each["spec"] for each in self.items("networkpolicies")]
        specs = [
            each for each in specs if "Ingress" in each["policyTypes"] and selects(each["podSelector"], pods[target])
        ]
        return not specs or any(
            (not rule.get("from") or any(map(is_source, rule["from"])))
            and (
                not rule.get("ports")
                or any((each["protocol"], each.get("port", port)) == (protocol, port) for each in rule["ports"])
            )
            for spec in specs
            for rule in spec.get("ingress", [])
        )


@pytest.fixture
def scene(cluster):
    scene = Scene(cluster)
    yield scene
    scene.close()


@pytest.mark.parametrize("denies", [False, True])
def test_every_role_admits_only_its_own_jobs_pods_and_may_connect_anywhere(scene, denies):
    if denies:
        scene.add_policy(DENY)
    scene.start(pserver={}, prepare={"command": ["true"]}, template=declaring())
    scene.start("other")
    for target in ("job-prepare-0-0", "job-pserver-0-0", "job-trainer-0-0"):
        sources = ("job-trainer-1-0", "other-trainer-0-0", "neighbour", "stranger")
        assert [scene.admits(source, target) for source in sources] == [True, False, False, False]
    assert {tuple(each["spec"]["policyTypes"]) for each in scene.items("networkpolicies")} == {("Ingress",)}


def test_the_policy_is_older_than_the_pods_and_belongs_to_the_job(scene):
    scene.start()
    (policy,), (stored,) = scene.items("networkpolicies"), scene.items(PLURAL)
    assert all(
        int(policy["metadata"]["resourceVersion"]) < int(pod["metadata"]["resourceVersion"])
        for pod in scene.items("pods")
    )
    assert [owner["uid"] for owner in policy["metadata"]["ownerReferences"]] == [stored["metadata"]["uid"]]


def test_a_declared_port_is_open_only_on_its_role_and_with_its_protocol(scene):
    sidecar = declaring({"containerPort": 9000, "protocol": "UDP"}, container="exporter")
    scene.start(trainer={"template": BOARD}, pserver={"template": sidecar})
    ports = [(6006, "TCP"), (6006, "UDP"), (9000, "UDP"), (9000, "TCP"), (RANK_PORT, "TCP")]
    assert [each for each in ports if scene.admits("stranger", "job-trainer-1-0", *each)] == [(6006, "TCP")]
    assert [each for each in ports if scene.admits("stranger", "job-pserver-0-0", *each)] == [(9000, "UDP")]


def expression(key, operator, *values):
    return {"podSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


@pytest.mark.parametrize(
    ("policy", "is_open"),
    [
        (DENY, False),
        ({"podSelector": {"matchLabels": {"paddlecrew.io/job": "job"}}}, False),
        (expression("paddlecrew.io/index", "In", "0"), False),
        (expression("app", "NotIn", "web"), False),
        (expression("app", "DoesNotExist"), False),
        (expression("app", "Exists"), True),
        (expression("paddlecrew.io/role", "NotIn", "trainer"), True),
        ({"podSelector": {"matchLabels": {"app": "web"}}}, True),
        (DENY | {"policyTypes": ["Egress"]}, True),
    ],
)
def test_a_declared_port_stays_shut_where_another_policy_isolates_the_pod(scene, policy, is_open):
    scene.add_policy(policy)
    scene.start(template=BOARD)
    assert [scene.admits(source, "job-trainer-0-0", 6006) for source in ("stranger", "neighbour")] == [is_open] * 2


def test_a_declared_port_follows_policies_and_labels_that_come_and_go(scene):
    def is_open():
        scene.check()
        return scene.admits("stranger", "job-trainer-0-0", 6006)

    scene.start(template=BOARD)
    scene.add_policy(DENY)
    assert not is_open()
    scene.api.request("DELETE", scene.path("networkpolicies", "admin"))
    scene.add_policy({"podSelector": {"matchLabels": {"quarantine": "yes"}}})
    assert is_open()
    scene.api.request("PATCH", scene.path("pods", "job-trainer-0-0"), {"metadata": {"labels": {"quarantine": "yes"}}})
    assert not is_open()


def test_a_changed_template_shuts_its_old_ports_and_opens_its_new_ones(scene):
    scene.start(template=BOARD, suspend=True)
    for change in ({"template": declaring({"containerPort": 7007})}, {"suspend": False}):
        (stored,) = scene.items(PLURAL)
        stored = scene.api.request("PUT", scene.path(PLURAL, "job"), stored | {"spec": stored["spec"] | change})
    scene.make_pods(stored, attempt=1)
    assert [scene.admits("stranger", "job-trainer-0-1", port) for port in (6006, 7007)] == [False, True]
    scene.check()
    assert len(scene.items("networkpolicies")) == 2


def test_a_job_that_an_older_operator_began_is_covered(scene):
    scene.restart(isolate_jobs=False)
    scene.start(template=BOARD)
    assert not scene.items("networkpolicies")
    scene.restart()
    scene.check()
    assert [scene.admits("stranger", "job-trainer-0-0", port) for port in (RANK_PORT, 6006)] == [False, True]


def test_trainers_on_the_hosts_network_still_reach_their_pservers(scene):
    scene.start(pserver={}, trainer={"template": {"spec": {"hostNetwork": True}}})
    assert scene.admits("stranger", "job-pserver-0-0")


def test_a_deleted_jobs_pods_stay_covered_until_they_are_gone(scene):
    scene.start(template={"spec": {"nodeName": "node"}})
    (policy,), (stored,) = scene.items("networkpolicies"), scene.items(PLURAL)
    scene.api.request("DELETE", scene.path("networkpolicies", policy["metadata"]["name"]))

    scene.lose_job(stored)
    for _ in range(2):
        assert [scene.admits(source, "job-trainer-0-0") for source in ("job-trainer-1-0", "stranger")] == [True, False]
        scene.check()
    scene.add_policy(DENY)
    for pod in scene.items("pods"):
        scene.host.cache.lose("pods", pod["metadata"]["uid"])
    scene.check()
    assert [each["metadata"]["name"] for each in scene.items("networkpolicies")] == ["admin"]


@pytest.mark.parametrize(("cause", "warns"), [("a deleted namespace", False), ("a full quota", True)])
def test_a_refused_policy_is_worth_a_warning_unless_its_namespace_is_being_deleted(scene, caplog, cause, warns):
    scene.start(template={"spec": {"nodeName": "node"}})
    (stored,) = scene.items(PLURAL)
    if warns:
        scene.fill_quota()
    else:
        # The finalizer keeps the namespace there.
        scene.api.request("PATCH", scene.path("pods", "job-trainer-0-0"), {"metadata": {"finalizers": ["test/stay"]}})
        scene.api.request("DELETE", f"/api/v1/namespaces/{scene.namespace}")
        wait_until(scene.refuses_policies, "the refusal")
    scene.lose_job(stored)
    scene.check()
    assert not [each for each in scene.items("networkpolicies") if "deleted" in each["metadata"]["name"]]
    assert ("NetworkPolicy" in caplog.text) == warns


def test_a_job_whose_policy_is_refused_gets_no_pod_but_one_that_has_it_goes_on(scene):
    scene.start()
    scene.fill_quota()
    assert scene.make_pods(scene.items(PLURAL)[0], attempt=1) is None
    obstacle = scene.start("second")
    assert (obstacle.reason, "NetworkPolicy" in obstacle.message) == ("QuotaExceeded", True)
    assert not [pod for pod in scene.items("pods") if pod["metadata"]["name"].startswith("second")]


@pytest.mark.parametrize(
    "port", [{"containerPort": "http"}, {"containerPort": 0}, {"containerPort": 1, "protocol": "tcp"}]
)
def test_a_bad_port_is_blamed_on_the_pod_and_opens_nothing(scene, port):
    obstacle = scene.start(template=declaring(port))
    assert (obstacle.reason, "trainer pod" in obstacle.message) == ("InvalidSpec", True)
    assert len(scene.items("networkpolicies")) == 1
