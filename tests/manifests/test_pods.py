import json

import pytest

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.coordinator.types import Worker
from paddlecrew.manifests.pods import ClusterDefaults, config_map_of, pod_of, role_template
from tests.jobs import AWKWARD_TEXT, job

DEFAULTS = ClusterDefaults(
    cpu_image="cpu",
    gpu_image="gpu",
    pod_template={"spec": {"securityContext": {"runAsUser": 1000}, "imagePullSecrets": [{"name": "ours"}]}},
    gpu_pod_template={"spec": {"runtimeClassName": "nvidia"}},
)


def pod(role="trainer", **spec):
    return role_template(TrainingJob.model_validate(job(**spec)), role, DEFAULTS)["spec"]


def for_main(**container):
    return {"spec": {"containers": [{"name": "main", **container}]}}


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}


def test_resources_are_both_request_and_limit():
    (main,) = pod(trainer={"cpu": 0.5, "memory": "1Gi", "gpu": 2, "gpuResource": "amd.com/gpu"})["containers"]
    amounts = {"cpu": "0.5", "memory": "1Gi", "amd.com/gpu": "2"}
    assert main["resources"] == {"requests": amounts, "limits": amounts}


def test_only_containers_that_ask_for_a_gpu_see_one():
    spec = {"trainer": {"gpu": 1}, "pserver": {}, "template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}
    trainer, pserver = pod("trainer", **spec), pod("pserver", **spec)
    by_template = pod(template=for_main(resources={"limits": {"nvidia.com/mig-1g.5gb": 1}}))
    with_rdma = pod(template=for_main(resources={"limits": {"rdma/hca": 1}}))
    assert variables(with_rdma["containers"][0])["NVIDIA_VISIBLE_DEVICES"] == "void"
    containers = [trainer["containers"], trainer["initContainers"], pserver["containers"], by_template["containers"]]
    assert [variables(each).get("NVIDIA_VISIBLE_DEVICES") for (each,) in containers] == [None, "void", "void", None]
    assert (trainer["runtimeClassName"], pserver.get("runtimeClassName")) == ("nvidia", None)
    assert [each["containers"][0]["image"] for each in (trainer, pserver, pod())] == ["gpu", "gpu", "cpu"]


def test_templates_merge_by_name_and_the_roles_comes_last():
    merged = pod(
        env=[{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}, {"name": "B", "value": "job"}],
        imagePullSecrets=[{"name": "theirs"}],
        template=for_main(env=[{"name": "A", "value": "all"}, {"name": "C", "value": "all"}]),
        trainer={"template": for_main(env=[{"name": "C", "value": "role"}, {"name": "B", "$patch": "delete"}])},
    )
    assert merged["containers"][0]["env"][-2:] == [{"name": "A", "value": "all"}, {"name": "C", "value": "role"}]
    assert merged["imagePullSecrets"] == [{"name": "ours"}, {"name": "theirs"}]


def test_other_containers_become_sidecars_that_start_after_the_init_containers():
    template = {"containers": [{"name": "board", "image": "b"}], "initContainers": [{"name": "fetch", "image": "f"}]}
    started = pod(template={"spec": template})["initContainers"]
    assert [(each["name"], each.get("restartPolicy")) for each in started] == [("fetch", None), ("board", "Always")]


def test_a_template_may_ask_for_root():
    asked = {"runAsUser": 0, "capabilities": {"add": ["IPC_LOCK"]}}
    assert pod(template=for_main(securityContext=asked))["containers"][0]["securityContext"] == asked
    assert pod()["containers"][0]["securityContext"]["runAsNonRoot"]


def test_a_claim_is_one_volume_and_datasets_are_read_only():
    datasets = [{"claimName": name, "mountPath": f"/{name}"} for name in ("training-data", "imagenet")]
    claims = [each.get("persistentVolumeClaim") for each in pod(volume={}, datasets=datasets)["volumes"]]
    assert list(filter(None, claims)) == [
        {"claimName": "training-data", "readOnly": False},
        {"claimName": "imagenet", "readOnly": True},
    ]


@pytest.mark.parametrize(
    ("template", "field"),
    [
        (for_main(command=["python"]), "spec.template.spec.containers: main"),
        (for_main(args=["--lr"]), "spec.template.spec.containers: main"),
        (for_main(env={"A": "b"}), r"containers\[0\].env: must be a list"),
        (for_main(env=["A=b"]), r"containers\[0\].env\[0\].name: is required"),
        (for_main(resources="big"), "resources: must be a mapping"),
        (for_main(resources={"limits": {"nvidia.com/gpu": 4}}), "ask for nvidia.com/gpu with the role's gpu"),
        (for_main(env=[{"name": "OUTPUT_DIR", "value": "/mine"}]), "OUTPUT_DIR is set by paddlecrew"),
        (for_main(env=[{"name": "A", "value": "\0"}]), "A holds a NUL"),
        ({"spec": {"restartPolicy": "OnFailure"}}, "spec.template.spec.restartPolicy"),
        ({"spec": {"containers": None}}, "spec.template.spec.containers"),
    ],
)
def test_a_template_that_would_break_the_pod_is_refused_by_field(template, field):
    with pytest.raises(SpecError, match=field):
        pod(template=template)


def test_users_text_stays_text_and_the_command_stays_out_of_the_pod():
    resource = job(command=["echo", AWKWARD_TEXT + "$(RANK_ID)"], env=[{"name": "T", "value": AWKWARD_TEXT}])
    resource["metadata"]["labels"] = {"team": "a", "paddlecrew.io/role": "forged"}
    parsed = TrainingJob.model_validate(resource)
    template = role_template(parsed, "trainer", DEFAULTS)
    made = pod_of(parsed, Worker("name", "trainer", 3, 0, ""), template)
    assert variables(made["spec"]["containers"][0])["T"] == AWKWARD_TEXT
    assert "RANK_ID" not in json.dumps(made)
    assert made["metadata"]["labels"].items() >= {"team": "a", "paddlecrew.io/role": "trainer"}.items()
    settings = json.loads(config_map_of(parsed, {"trainer": template})["data"]["trainer.json"])
    assert settings["command"] == parsed.spec.command


@pytest.mark.parametrize(
    ("command", "processes"),
    [
        (["python", "-m", "paddle.distributed.launch", "a.py"], 1),
        (["sh", "-c", "cd x && python3 -u -m paddle.distributed.launch a.py"], 1),
        (["/usr/bin/fleetrun", "a.py"], 1),
        (["sh", "-c", "export A=1;fleetrun a.py"], 1),
        (["sh", "-c", "cd .&&python3 -um paddle.distributed.launch a.py"], 1),
        (["sh", "-c", "python3 -m \\\n  'paddle.distributed.launch' a.py"], 1),
        (["python", "a.py", "--launcher=fleetrun", "--logs", "/tmp/fleetrun/a", "my-fleetrun"], 4),
        (["sh", "-c", "# was: python -m paddle.distributed.launch a.py\npython a.py"], 4),
        (["python", "a.py", "--note", "was paddle.distributed.launch"], 4),
    ],
)
def test_a_launcher_runs_once_in_each_pod(command, processes):
    assert (
        TrainingJob.model_validate(job(command=command, trainer={"gpu": 4})).spec.processes_of("trainer") == processes
    )


@pytest.mark.parametrize(("framework", "processes"), [("pytorch", 1), ("paddle", 4)])
@pytest.mark.parametrize("command", [["torchrun", "a.py"], ["python", "-m", "torch.distributed.run", "a.py"]])
def test_torchrun_is_the_launcher_of_pytorch_alone(command, framework, processes):
    spec = TrainingJob.model_validate(job(command=command, framework=framework, trainer={"gpu": 4})).spec
    assert spec.processes_of("trainer") == processes


def test_msrun_is_refused():
    parsed = TrainingJob.model_validate(job(command=["msrun", "a.py"], framework="mindspore"))
    with pytest.raises(SpecError, match="without msrun"):
        config_map_of(parsed, {"trainer": role_template(parsed, "trainer", DEFAULTS)})


def test_a_pod_on_the_hosts_network_can_find_the_operator():
    assert pod(template={"spec": {"hostNetwork": True}})["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_the_charts_template_changes_our_defaults():
    wanted = {
        "terminationGracePeriodSeconds": 300,
        "automountServiceAccountToken": True,
        "securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "ml.json"}},
    }
    notes = {"karpenter.sh/do-not-disrupt": "false"}
    defaults = ClusterDefaults(pod_template={"metadata": {"annotations": notes}, "spec": wanted})
    made = role_template(TrainingJob.model_validate(job()), "trainer", defaults)
    assert wanted.items() <= made["spec"].items() and notes.items() <= made["metadata"]["annotations"].items()


def test_a_template_may_delete_a_mapping():
    assert pod(template={"spec": {"securityContext": {"$patch": "delete"}}})["securityContext"] == {}


def settings(**spec):
    resource = TrainingJob.model_validate(job(**spec))
    templates = {"trainer": role_template(resource, "trainer", DEFAULTS)}
    return json.loads(config_map_of(resource, templates)["data"]["trainer.json"])


@pytest.mark.parametrize("resources", [{"claims": [{"name": "gpu"}]}, {"limits": {"nvidia.com/mig-1g.5gb": 1}}])
def test_gpus_that_a_template_asks_for_get_the_gpu_image_and_are_left_to_the_agent_to_count(resources):
    spec = {"trainer": {"template": for_main(resources=resources)}}
    assert (pod(**spec)["containers"][0]["image"], pod(**spec)["runtimeClassName"]) == ("gpu", "nvidia")
    assert (settings(**spec)["claims_devices"], settings()["claims_devices"]) == (True, False)


def test_the_agent_hears_of_the_ports_that_a_template_opens():
    assert settings(template=for_main(ports=[{"containerPort": 23456}]))["declared_ports"] == [23456]


def test_output_is_lost_unless_it_has_a_volume_or_may_be():
    def mounted(source):
        template = for_main(volumeMounts=[{"name": "mine", "mountPath": "/var/run/paddlecrew/scratch/output"}])
        return {"template": {"spec": template["spec"] | {"volumes": [{"name": "mine", **source}]}}}

    specs = [{}, mounted({"emptyDir": {}}), {"volume": {}}, {"scratch": True}, mounted({"nfs": {}})]
    assert [settings(**spec)["loses_output"] for spec in specs] == [True, True, False, False, False]


def test_a_new_pod_gets_the_version_of_the_default_image_that_its_peers_have():
    defaults = ClusterDefaults(cpu_image="new:5000/trainer:3", gpu_image="new:5000/trainer-gpu:3")
    matched = defaults.matching(["old/trainer:2", "mine:1"])
    assert (matched.cpu_image, matched.gpu_image) == ("old/trainer:2", "new:5000/trainer-gpu:3")
