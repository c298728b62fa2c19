"""The chart against a real control plane. It has no nodes, so the operator never runs."""

import json
import shutil

import pytest
import yaml

from paddlecrew.controller.leader_election import LEADER
from tests.chart.helm import CHART, CRD, helm, manifests
from tests.cluster import Cluster, wait_until
from tests.cluster.https import StatusError

pytestmark = pytest.mark.slow

NAMESPACE = "paddlecrew-system"
JOB = {
    "apiVersion": "paddlecrew.io/v1",
    "kind": "TrainingJob",
    "metadata": {"name": "kept"},
    "spec": {"command": ["true"]},
}


def release(cluster, verb, *args):
    return helm(verb, "paddlecrew", *args, "-n", NAMESPACE, "--kubeconfig", cluster.kubeconfig)


def get(cluster, *args):
    return json.loads(cluster.kubectl("get", *args, "-o", "json").stdout)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("chart"), nodes=0) as cluster:
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        release(cluster, "install", CHART)
        cluster.kubectl("wait", "--for=condition=Established", "crd/trainingjobs.paddlecrew.io")
        yield cluster


def test_restricted_pod_security_admits_the_pod_that_the_service_selects(cluster):
    selector = get(cluster, "service/paddlecrew", "-n", NAMESPACE)["spec"]["selector"]
    labels = ",".join(f"{key}={value}" for key, value in selector.items() if key != LEADER)
    wait_until(lambda: get(cluster, "pods", "-n", NAMESPACE, "-l", labels)["items"], "the operator's pod")


@pytest.mark.parametrize(
    "action, answer",
    [
        ("create pods -n default", "yes"),
        ("update trainingjobs --subresource=status -n default", "yes"),
        (f"update leases/paddlecrew -n {NAMESPACE}", "yes"),
        (f"update leases/another -n {NAMESPACE}", "no"),
        ("create leases -n default", "no"),
        ("patch pods -n default", "no"),
        ("update trainingjobs -n default", "no"),
        ("get configmaps -n default", "no"),
        ("create networkpolicies -n default", "yes"),
        ("update networkpolicies -n default", "no"),
        ("create pods --subresource=exec -n default", "no"),
        (f"get secrets -n {NAMESPACE}", "no"),
        (f"list secrets -n {NAMESPACE}", "no"),
    ],
)
def test_the_operator_has_only_the_rights_it_needs(cluster, action, answer):
    user = f"--as=system:serviceaccount:{NAMESPACE}:paddlecrew"
    assert cluster.kubectl("auth", "can-i", user, *action.split(), check=False).stdout.strip() == answer


def test_the_operator_may_label_no_pods_but_its_own(cluster):
    def refusal(pod):
        user = f"--as=system:serviceaccount:{NAMESPACE}:paddlecrew"
        patch = json.dumps({"metadata": {"labels": {LEADER: "true"}}})
        return cluster.kubectl("-n", NAMESPACE, "patch", user, "pod", pod, "-p", patch, check=False).stderr

    # kubectl reads a pod before it patches it.
    cluster.kubectl("-n", NAMESPACE, "create", "role", "read", "--verb=get", "--resource=pods")
    cluster.kubectl("-n", NAMESPACE, "create", "rolebinding", "read", "--role=read", "--group=system:serviceaccounts")
    (own,) = wait_until(lambda: get(cluster, "pods", "-n", NAMESPACE)["items"], "the operator's pod")
    spec = {key: own["spec"][key] for key in ("containers", "volumes", "securityContext")}
    cluster.api.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods", {"metadata": {"name": "other"}, "spec": spec})
    wait_until(lambda: "only its own pods" in refusal("other"), "the policy to hold")
    assert refusal(own["metadata"]["name"]) == ""


def test_replicas_are_replaced_in_turn_unless_the_old_operator_does_not_label_its_pod(cluster, tmp_path):
    def strategy_after(*args):
        release(cluster, "upgrade", *args)
        return get(cluster, "deployment/paddlecrew", "-n", NAMESPACE)["spec"]["strategy"]["type"]

    older = shutil.copytree(CHART, tmp_path / "chart")
    service = older / "templates/service.yaml"
    service.write_text(service.read_text().replace(f'{LEADER}: "true"', ""))
    release(cluster, "upgrade", older)
    two, one = (CHART, "--set=operator.replicas=2"), (CHART, "--reset-values")
    assert [strategy_after(*args) for args in (two, two, one)] == ["Recreate", "RollingUpdate", "Recreate"]


def test_an_upgrade_updates_the_crd(cluster, tmp_path):
    crd = yaml.safe_load(CRD.read_text())
    crd["spec"]["names"]["shortNames"].append("newer")
    newer = shutil.copytree(CHART, tmp_path / "chart")
    (newer / "files/trainingjobs.yaml").write_text(yaml.dump(crd))
    release(cluster, "upgrade", newer)
    assert "newer" in get(cluster, "crd/trainingjobs.paddlecrew.io")["spec"]["names"]["shortNames"]


def test_jobs_outlive_an_uninstall_and_a_new_install(cluster):
    cluster.kubectl("create", "-f", "-", input=json.dumps(JOB))
    release(cluster, "uninstall")
    assert not get(cluster, "deployments", "-n", NAMESPACE)["items"]
    release(cluster, "install", CHART)
    assert "deletionTimestamp" not in get(cluster, "crd/trainingjobs.paddlecrew.io")["metadata"]
    assert get(cluster, "trainingjobs/kept")["spec"]["command"] == ["true"]


def test_a_namespace_with_a_job_can_be_deleted_after_an_uninstall(cluster):
    cluster.create_namespace("leaving")
    cluster.kubectl("create", "-n", "leaving", "-f", "-", input=json.dumps(JOB))
    release(cluster, "uninstall")
    cluster.kubectl("delete", "namespace", "leaving", "--timeout=1m")
    release(cluster, "install", CHART)


def test_a_job_that_no_operator_has_seen_says_so(cluster):
    made = cluster.kubectl("create", "--dry-run=server", "-n", NAMESPACE, "-ojson", "-f", "-", input=json.dumps(JOB))
    status = json.loads(made.stdout)["status"]
    assert (status["phase"], status["reason"], status["observedGeneration"]) == ("Pending", "NotTakenUp", 0)


@pytest.mark.parametrize(("role", "writes"), [("view", False), ("edit", True), ("admin", True)])
def test_the_built_in_roles_cover_jobs_but_not_their_status(cluster, role, writes):
    def may(action):
        return not cluster.kubectl("auth", "can-i", f"--as={role}", *action.split(), check=False).returncode

    cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    wait_until(lambda: may("watch trainingjobs"), "the roles to be aggregated")
    assert [may(f"{verb} trainingjobs") for verb in ("create", "delete", "patch --subresource=scale")] == [writes] * 3
    assert not may("update trainingjobs --subresource=status") and not may(f"list trainingjobs -n {NAMESPACE}")
    assert may("get configmaps/paddlecrew -n kube-public")


def test_the_api_server_accepts_every_manifest_with_every_option_on(cluster):
    # Stand-ins for the Prometheus Operator's, which take any spec.
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        crd = {"metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec | {"versions": [version]}}
        cluster.api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    values = {
        "namespaces": ["default"],
        "operator": {"replicas": 2},
        "networkPolicy": {"operator": True, "jobNamespaces": ["default"]},
        "monitoring": {"serviceMonitor": True, "alerts": True, "labels": {"release": "prometheus"}},
    }
    objects = manifests(values, "-n", NAMESPACE)
    assert {"NetworkPolicy", "ServiceMonitor", "ValidatingAdmissionPolicy"} <= {each["kind"] for each in objects}
    flags = ["--server-side", "--dry-run=server", "--validate=strict", "--force-conflicts"]
    cluster.kubectl("apply", *flags, "-f", "-", input=yaml.dump_all(objects))


def test_only_the_operator_may_take_its_priority_class(cluster):
    def refusal(namespace, **spec):
        pod = {"metadata": {"name": "p"}, "spec": template["spec"] | {"priorityClassName": None} | spec}
        try:
            cluster.api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        except StatusError as error:
            return str(error)
        return ""

    template = get(cluster, "deployment/paddlecrew", "-n", NAMESPACE)["spec"]["template"]
    ours = {"priorityClassName": template["spec"]["priorityClassName"]}
    cluster.kubectl("create", "serviceaccount", "paddlecrew")
    wait_until(lambda: "only for the operator" in refusal("default", **ours), "the policy to hold")
    assert "only for the operator" in refusal(NAMESPACE, **ours, serviceAccountName="default")
    assert "must not be provided" in refusal("default", priority=10**9)
    assert refusal(NAMESPACE, **ours) == refusal("default") == ""
    assert refusal("default", priorityClassName="system-cluster-critical") == ""
