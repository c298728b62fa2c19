"""The operator and the API server may go away at any moment."""

import json
import os
import signal
import urllib.error
import urllib.request

import pytest

from paddlecrew.protocol.messages import AUDIENCE, PATH
from tests.cluster import wait_until
from tests.cluster.base import OPERATOR_NAMESPACE
from tests.e2e.outages import operator_cut_off, operator_down, operator_pod
from tests.jobs import job, python

# Longer than every timeout of an agent. `make chaos` makes it two minutes.
ABSENCE_SECONDS = int(os.environ.get("ABSENCE_SECONDS", 20))
COUNTS = """
    for step in range(10**6):
        report(step=step)
        (out / f"seconds-{step // 10}").touch()
        if (out / "end").exists():
            sys.exit(int((out / "end").read_text() or 0) * rank)
        time.sleep(0.1)
"""


def operator_container(cluster):
    return operator_pod(cluster)["status"]["containerStatuses"][0]


def counting_job(name, **spec):
    return job(name, command=python(COUNTS), trainer={"replicas": 2}, volume={"output": name}, **spec)


def test_ranks_train_on_without_an_operator_and_what_ends_meanwhile_gets_its_true_result(here, cluster):
    data = cluster.create_claim(here.name)
    for name in ("goes-on", "succeeds", "fails", "loses-a-pod"):
        here.apply(counting_job(name, recovery={"maxRestarts": 0}))
        here.runs(name=name)
    with operator_down(cluster):
        (data / "succeeds/end").touch()
        (data / "fails/next").write_text("5")
        (data / "fails/next").rename(data / "fails/end")
        here.kubectl("delete", "pod", here.pod_name("trainer-1", "loses-a-pod"))
        until = len(list((data / "goes-on").glob("seconds-*"))) + ABSENCE_SECONDS
        wait_until((data / f"goes-on/seconds-{until}").exists, "the ranks to train on", ABSENCE_SECONDS + 120)

    assert here.reaches("Succeeded", "succeeds")["attempt"] == 0
    assert [(each["rank"], each["exitCode"]) for each in here.reaches("Failed", "fails")["failures"]] == [(1, 5)]
    assert [each["reason"] for each in here.runs(1, "loses-a-pod")["failures"]] == ["PodDeleted"]
    status = here.until(lambda status: status.get("progress", {}).get("step", 0) >= until * 10, "goes-on")
    assert (status["phase"], status["attempt"]) == ("Running", 0)


def test_a_restart_of_the_api_server_restarts_neither_a_job_nor_the_operator(here, cluster):
    data = cluster.create_claim(here.name)
    here.apply(counting_job("job"))
    here.runs()
    before = operator_container(cluster)["restartCount"]
    with cluster.api_server_down():
        (data / "job/end").touch()
    assert here.reaches("Succeeded")["attempt"] == 0
    here.apply(job("next"))
    here.reaches("Succeeded", "next")
    assert operator_container(cluster)["restartCount"] == before


def test_a_killed_operator_comes_back_and_one_that_lost_its_lease_steps_down(here, cluster):
    before = operator_container(cluster)["restartCount"]
    cluster.processes(OPERATOR_NAMESPACE)[0].kill(signal.SIGKILL)
    here.apply(job())
    here.reaches("Succeeded")
    patch = json.dumps({"spec": {"holderIdentity": "another"}})
    cluster.kubectl("-n", OPERATOR_NAMESPACE, "patch", "lease", "paddlecrew", "--type=merge", "-p", patch)
    wait_until(lambda: operator_container(cluster)["restartCount"] > before + 1, "the operator to step down")
    cluster.kubectl("-n", OPERATOR_NAMESPACE, "delete", "lease", "paddlecrew")
    here.apply(job("next"))
    here.reaches("Succeeded", "next")


def test_an_operator_that_loses_only_the_api_server_leaves_its_agents_to_its_successor(here, cluster):
    # An agent with no news keeps its one connection.
    here.apply(job(command=["sleep", "600"], trainer={"replicas": 2}))
    here.runs()
    first = here.pod_name("trainer-0")
    with operator_cut_off(cluster, "node-1"):
        here.patch(trainer={"replicas": 1})
        assert (here.runs(1)["failures"], here.pod_name("trainer-0")) == ([], first)


def test_an_operator_that_is_told_to_stop_exits_cleanly(cluster):
    before = operator_container(cluster)["restartCount"]
    cluster.processes(OPERATOR_NAMESPACE)[0].kill(signal.SIGTERM)
    wait_until(lambda: (now := operator_container(cluster))["restartCount"] > before and now["ready"], "a new start")
    assert operator_container(cluster)["lastState"]["terminated"]["exitCode"] == 0


def test_an_agent_speaks_only_for_its_own_pod(here, cluster):
    here.apply(job(command=["sleep", "600"], trainer={"replicas": 2}))
    here.runs()
    pod = here.pods()["trainer-0"]["metadata"]
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={pod['name']}"]

    def claim_success(token, ranks):
        report = {"attempt": 0, "ranks": [{"state": "succeeded"}] * ranks}
        body = json.dumps({"report": report, "sequence": 10**9, "clock": 0}).encode()
        url = f"http://{operator_pod(cluster)['status']['podIP']}:8080{PATH}"
        urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"}))

    def token(*options):
        return here.kubectl("create", "token", "default", *options).strip()

    genuine = token(f"--audience={AUDIENCE}", *bound)
    for wrong in ("nonsense", token(f"--audience={AUDIENCE}"), token(*bound), genuine[:-9] + "A" * 9):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            claim_success(wrong, 1)
    claim_success(genuine, 2)
    status = here.until(lambda status: status["ranks"]["succeeded"])
    assert (status["phase"], status["ranks"]["succeededIndexes"]) == ("Running", "0")
    assert (
        "must be logged in"
        in here.run("--kubeconfig=/dev/null", *as_user(cluster, genuine), "get", "pods").stderr.decode()
    )


def as_user(cluster, token):
    server = cluster.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}").stdout
    return [f"--server={server}", "--insecure-skip-tls-verify", f"--token={token}"]


def test_a_job_that_cannot_be_reconciled_holds_up_no_other(here, cluster):
    here.apply(job("bad", suspend=True))
    here.reaches("Suspended", "bad")
    rule = {"apiGroups": ["paddlecrew.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/status"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.metadata.name != 'bad'"}],
    }
    binding = {"policyName": here.name, "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        here.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": here.name},
                "spec": spec,
            }
        )
    write = [
        "patch",
        "tj",
        "bad",
        "--subresource=status",
        "--type=merge",
        "-p",
        '{"status": {"attempt": 9}}',
        "--dry-run=server",
    ]
    wait_until(lambda: here.run(*write).returncode, "the policy to hold", interval=0.3)
    here.patch("bad", suspend=False)
    here.apply(job())
    here.reaches("Succeeded")
    assert here.pods("bad") == {}
    here.kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", here.name)
    here.reaches("Succeeded", "bad")
