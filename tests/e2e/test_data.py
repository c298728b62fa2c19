"""`paddlecrew data` and its helper pod, for a user who has only the role edit."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from paddlecrew.client.data import Data
from paddlecrew.client.errors import ConflictError, NotFoundError, PaddlecrewError
from paddlecrew.names import HELPER_LABEL
from paddlecrew.staging.pod import helper, manifest
from paddlecrew.staging.remote.scanning import BLOCK
from tests.cluster import wait_until
from tests.staging.harness import contents, fill


def run(*args, code=0):
    result = subprocess.run(
        [Path(sys.executable).with_name("paddlecrew"), "data", *args], capture_output=True, text=True
    )
    assert result.returncode == code, result.stderr
    return result.stderr if code else result.stdout


def helpers(here):
    return here.get("pods", "-l", HELPER_LABEL)["items"]


def create(here, kind, name, **body):
    version = "rbac.authorization.k8s.io/v1" if kind.startswith("Role") else "v1"
    here.apply({"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body})


def hold_claim(here, node, image="any"):
    """Stands for a job's pod."""
    pod = manifest.helper_pod(manifest.Mount("training-data", "", True, None), manifest.WITHOUT_THE_CHART, image, {})
    pod["spec"]["containers"][0]["command"] = ["sleep", "600"]
    create(here, "Pod", "job", spec=pod["spec"] | ({"nodeName": node} if node else {}))


def test_files_go_up_and_come_back_through_one_helper(here, client, image, tmp_path):
    files = {"-a b": b"1", "语音/large": random.randbytes(5 * BLOCK), "\x1b[2J": b""}
    fill(tmp_path / "set", files)
    assert "`paddlecrew data init` makes it" in run("ls", code=3)
    assert run("init") == "persistentvolumeclaim/training-data created\n"
    assert not client.data().init()
    assert "sent 3 files (5.24 MB)" in run("put", "set", "speech")
    (first,) = helpers(here)
    assert json.loads(run("put", "set", "speech", "-o", "json"))["sent_files"] == 0
    assert run("ls", "-r", "speech") == "\\x1b[2J\n-a b\n语音/\n语音/large\n"
    run("get", "speech", "back")
    assert contents(tmp_path / "back") == files
    run("rm", "-r", "speech")
    assert run("ls", "speech", code=3) == "error: speech is not on the volume\n"
    assert [pod["metadata"]["uid"] for pod in helpers(here)] == [first["metadata"]["uid"]]
    (container,) = first["spec"]["containers"]
    assert container["image"] == image.replace("trainer", "operator")
    assert "ports" not in container and not any("projected" in volume for volume in first["spec"]["volumes"])


def test_a_transfer_outlives_its_helper_pod(here, data, tmp_path):
    fill(tmp_path / "set", files := {"large": random.randbytes(48 * BLOCK)})
    doomed = []

    def delete_pod(stage, done, total):
        if done > 8 * BLOCK and not doomed:
            doomed.extend(helpers(here))
            here.kubectl("delete", "pod", doomed[0]["metadata"]["name"], "--now")

    data.put("set", "set", progress=delete_pod)
    assert helpers(here)[0]["metadata"]["uid"] != doomed[0]["metadata"]["uid"]
    data.get("set", "back")
    assert contents(tmp_path / "back") == files


def test_an_idle_helper_goes_away_altogether(here, data, monkeypatch):
    for module in (helper, manifest):
        monkeypatch.setattr(module, "idle_seconds", lambda _: 2)
    data.mkdir("a")
    wait_until(lambda: not helpers(here), "the helper to go", interval=1)
    assert data.exists("a")


def test_the_rights_of_kubectl_run_and_cp_are_enough(here, client, data):
    here.kubectl("delete", "rolebinding", "user")
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["create", "get"]}]
    create(here, "Role", "least", rules=rules)
    here.kubectl("create", "rolebinding", "least", "--role=least", f"--serviceaccount={here.name}:default")
    data.mkdir("a")
    assert [entry.path for entry in data.ls()] == ["a"]
    with pytest.raises(NotFoundError, match="has no claim other"):
        client.data("other").ls()


@pytest.mark.parametrize(
    "bounds",
    [{"min": {"cpu": "200m"}, "default": {"cpu": "500m", "memory": "256Mi"}}, {"maxLimitRequestRatio": {"cpu": 2}}],
    ids=["minimum", "ratio"],
)
def test_the_helper_fits_a_quota_and_a_limit_range(here, data, bounds):
    create(here, "LimitRange", "bounds", spec={"limits": [{"type": "Container", **bounds}]})
    create(here, "ResourceQuota", "quota", spec={"hard": {"limits.cpu": "600m", "limits.memory": "300Mi"}})
    here.kubectl("wait", "--for=jsonpath={.status.used}", "quota/quota")
    assert data.ls() == []


@pytest.mark.parametrize(("fault", "said"), [("pullable", "(?i)pull"), ("python", "python3")])
def test_a_helper_that_cannot_start_says_why_and_leaves_no_pod(cluster, here, client, data, fault, said):
    cluster.set_image("localhost/bad:1", **{fault: False})
    with pytest.raises(PaddlecrewError, match=said):
        client.data(image="localhost/bad:1").ls()
    wait_until(lambda: not helpers(here), "the pod to go", interval=0.3)


def test_a_look_at_another_claim_mounts_it_read_only(cluster, here, client):
    folder = fill(cluster.create_claim(here.name, "imagenet"), {"a": b"1"})
    with client.data("imagenet") as data:
        assert data.read("a") == b"1"
        assert helpers(here)[0]["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"]
        data.cp("a", "b")
    assert contents(folder) == {"a": b"1", "b": b"1"}


def test_a_first_look_at_a_claim_that_init_made_lets_the_node_format_it(here, client):
    with client.data("new") as data:
        data.init("1Gi")
        assert data.ls() == []
    assert not helpers(here)[0]["spec"]["volumes"][0]["persistentVolumeClaim"].get("readOnly")


def test_a_helper_whose_claim_gets_no_volume_gives_the_claims_reason(client, monkeypatch):
    def give_up(text):
        if "has no volume" in text:
            raise TimeoutError(text)

    monkeypatch.setattr(helper, "_LOOK_SECONDS", 0.3)
    monkeypatch.setattr(helper, "_START_SECONDS", 60)
    with Data(client.connection, notify=give_up) as data, pytest.raises(TimeoutError, match=r"absent.*--access-mode"):
        data.init("1Gi", "absent")
        data.ls()


def test_on_a_claim_for_one_node_the_helper_yields_to_a_job_and_then_joins_it(cluster, here, client):
    with client.data() as data:
        data.init("1Gi", access_mode="ReadWriteOnce")
        data.mkdir("a")
    node = next(node for node in cluster.nodes[1:] if node != helpers(here)[0]["spec"]["nodeName"])
    # The test cluster attaches nothing, so an image holds the pod back as the claim would.
    cluster.set_image("localhost/held:1", pullable=False)
    hold_claim(here, node, "localhost/held:1")
    with client.data() as data:
        data.ls()
        assert all("deletionTimestamp" in pod["metadata"] for pod in helpers(here))
        assert data.exists("a")
    assert [pod["spec"]["nodeName"] for pod in helpers(here)] == [node]


def test_a_claim_for_one_pod_names_the_pod_that_has_it(cluster, here, client):
    cluster.create_claim(here.name, access_mode="ReadWriteOncePod")
    hold_claim(here, None)
    with pytest.raises(ConflictError, match="the pod job has it"):
        client.data().ls()
