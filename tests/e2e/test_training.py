"""Real Paddle on the cluster."""

import json

import pytest

from tests.jobs import ROOT, job, script


@pytest.fixture
def tenant(here, volume, tmp_path):
    """A user with only `edit`, under restricted Pod Security, a quota and a limit range."""
    quota = {"hard": {"pods": 6, "requests.cpu": 6, "limits.cpu": 6, "requests.memory": "6Gi", "limits.memory": "6Gi"}}
    bounds = {"min": {"cpu": "100m", "memory": "128Mi"}, "max": {"cpu": 2, "memory": "2Gi"}}
    limits = {"limits": [{"type": "Container", "default": {"cpu": "500m", "memory": "512Mi"}, **bounds}]}
    for kind, spec in (("ResourceQuota", quota), ("LimitRange", limits)):
        here.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "tenant"}, "spec": spec})
    here.kubectl("wait", "--for=jsonpath={.status.used.pods}", "quota/tenant")
    return here.as_editor(tmp_path / "kubeconfig")


@pytest.mark.parametrize(("name", "ranks"), [("mnist", 4), ("mnist-pserver", 2)])
def test_a_tenants_template_trains_and_leaves_its_model_and_logs(here, tenant, volume, digits, tmp_path, name, ranks):
    tenant.program("paddlecrew", "data", "put", digits, "mnist")
    tenant.kubectl("apply", "-f", str(ROOT / f"trainer/jobs/{name}.yaml"))
    tenant.kubectl("wait", "--for=condition=Succeeded", f"tj/{name}", "--timeout=4m")

    status = here.status(name)
    assert status["progress"]["metrics"]["accuracy"] >= 0.92
    assert (status["ranks"]["succeededIndexes"], status["restarts"]) == (f"0-{ranks - 1}", 0)
    assert {pod["status"]["phase"] for pod in here.released(name).values()} == {"Succeeded"}
    files = volume.files(status["outputDir"])
    assert {f"logs/trainer-{rank}/log.txt" for rank in range(ranks)} <= files
    assert any(path.startswith("model/") for path in files)
    assert json.loads(volume.read(f"{status['outputDir']}/job.json"))["status"]["phase"] == "Succeeded"

    header, row = here.kubectl("get", "tj", "-o", "wide").splitlines()
    assert header.split() == ["NAME", "PHASE", "RANKS", "PROGRESS", "RESTARTS", "AGE", "MESSAGE"]
    assert f"{ranks}/{ranks} done" in row and status["progress"]["summary"] in row and "ranks finished" in row


def test_the_first_job_needs_no_volume(here):
    here.kubectl("apply", "-f", str(ROOT / "trainer/jobs/hello.yaml"))
    here.reaches("Succeeded", "hello")
    assert "[trainer-1] rank 1 of 2: the sum is 3" in here.logs("hello")


@pytest.mark.parametrize("launcher", [[], ["-m", "paddle.distributed.launch"]], ids=["direct", "launcher"])
def test_a_plain_collective_script_runs_unchanged(here, volume, launcher):
    volume.write("code/train.py", script("collective.py"))
    spec = {"trainer": {"replicas": 2}, "volume": {"workingDir": "code"}, "env": [{"name": "KEY", "value": "hunter2"}]}
    here.apply(job(command=["python", *launcher, "train.py"], **spec))
    assert here.reaches("Succeeded")["attempt"] == 0
    for rank in (0, 1):
        assert f"[trainer-{rank}] rank {rank} of 2: ranks add up to 1, weights [2, -3]" in here.logs()
    assert volume.run("sh", "-c", "grep -rl hunter2 .; true") == ""
    assert any(path.endswith("trainer-1/workerlog.0") for path in volume.files()) == bool(launcher)


def test_a_plain_parameter_server_script_runs_unchanged(here, volume):
    volume.write("code/train.py", script("parameter_server.py"))
    elsewhere = {"labelSelector": {"matchLabels": {"role": "apart"}}, "topologyKey": "kubernetes.io/hostname"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [elsewhere]}}
    template = {"metadata": {"labels": {"role": "apart"}}, "spec": {"affinity": apart}}
    spec = {"trainer": {"replicas": 2}, "pserver": {}, "template": template, "volume": {"workingDir": "code"}}
    here.apply(job(command=["python", "train.py"], **spec))
    assert here.reaches("Succeeded")["attempt"] == 0
    assert all(f"trainer {rank} of 2 predicts 2.0" in here.logs() for rank in (0, 1))
    pods = here.released()
    assert pods["pserver-0"]["status"]["phase"] == "Succeeded"
    assert len({pod["spec"]["nodeName"] for pod in pods.values()}) == 3
