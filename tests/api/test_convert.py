"""Other operators' jobs, as TrainingJobs."""

import copy
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew import Client
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.jobfile.convert.kinds import convert
from paddlecrew.api.jobfile.reader import JobFileError, read_job, read_value
from paddlecrew.api.jobfile.validation import InvalidJobError, leaves
from paddlecrew.api.spec import KUEUE_LABEL
from paddlecrew.client.errors import InvalidError
from paddlecrew.manifests.agent import settings_of
from paddlecrew.manifests.pods import ClusterDefaults, role_templates
from tests.cli.shell import paddlecrew
from tests.jobs import AWKWARD_TEXT

SCRIPT = ["python", "train.py"]
LAUNCH = ["python", "-m", "paddle.distributed.launch"]
OWN_PROCESSES = [{"name": "PET_NPROC_PER_NODE", "value": "5"}]
USUAL_NOTES = re.compile("the chart's user|restarted without limit")
FILE = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: bert}
spec:
  runPolicy:
    backoffLimit: 5
    cleanPodPolicy: All
  pytorchReplicaSpecs:
    Master: &role
      template:
        spec:
          securityContext: {runAsUser: 7}
          containers:
            - name: pytorch
              image: example.com/bert
              command: [torchrun, train.py]
    Worker:
      <<: *role
      replicas: 3
"""


def role(replicas=2, pod=None, restart=None, **main):
    container = {"image": "example.com/train", "command": SCRIPT, **main}
    return {
        "replicas": replicas,
        "restartPolicy": restart,
        "template": {"spec": {"containers": [container], **(pod or {})}},
    }


def other_job(version, kind, container, roles, spec):
    for each in roles:
        first = each["template"]["spec"]["containers"][0]
        first["name"] = first.get("name", container)
    return copy.deepcopy({"apiVersion": version, "kind": kind, "metadata": {"name": "job"}, "spec": spec})


def pytorch(worker=None, master=None, **spec):
    roles = {"Master": master, "Worker": worker or role()}
    spec["pytorchReplicaSpecs"] = roles
    return other_job("kubeflow.org/v1", "PyTorchJob", "pytorch", filter(None, roles.values()), spec)


def paddle(worker=None, master=None, **spec):
    roles = {"Master": master, "Worker": worker or role()}
    spec["paddleReplicaSpecs"] = roles
    return other_job("kubeflow.org/v1", "PaddleJob", "paddle", filter(None, roles.values()), spec)


def paddleflow(worker=None, ps=None, **spec):
    roles = {"worker": worker or role(), "ps": ps}
    return other_job("batch.paddlepaddle.org/v1", "PaddleJob", "any", filter(None, roles.values()), roles | spec)


def gpus(count, resource="nvidia.com/gpu"):
    return {"limits": {resource: count}}


def claim(name, **more):
    return {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-claim", **more}}


def mount(name, path, **more):
    return {"name": name, "mountPath": path, **more}


def pods_of(document):
    """As the operator would make them, which refuses more than the schema does."""
    job = TrainingJob.model_validate(document)
    pods = {name: pod["spec"] for name, pod in role_templates(job, ClusterDefaults()).items()}
    for name, pod in pods.items():
        settings_of(job, name, pod)
    return pods


def converted(source):
    """The spec, and the notes that not every job gets."""
    document, notes = convert(source)
    pods_of(document)
    return document["spec"], [str(each) for each in notes if not USUAL_NOTES.search(each.message)]


def test_a_pytorch_master_is_one_more_trainer():
    main = {
        "command": ["torchrun"],
        "args": ["train.py"],
        "env": [{"name": "LR", "value": "0.1"}],
        "ports": [{"name": "pytorchjob-port", "containerPort": 23456}],
        "resources": {"limits": {"nvidia.com/gpu": "8", "cpu": 32, "memory": "64Gi"}, "requests": {"cpu": "32"}},
        "volumeMounts": [mount("shm", "/dev/shm"), mount("out", "/out", subPath="a"), mount("in", "/in")],
    }
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}, claim("out"), claim("in", readOnly=True)]
    pod = {"volumes": volumes, "imagePullSecrets": [{"name": "key"}]}
    policy = {"backoffLimit": 7, "activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 0, "suspend": True}
    source = pytorch(role(3, pod, **main), role(1, pod, **main), nprocPerNode="8", runPolicy=policy)
    assert converted(source) == (
        {
            "image": "example.com/train",
            "imagePullSecrets": [{"name": "key"}],
            "command": ["torchrun"],
            "args": ["train.py"],
            "env": [{"name": "LR", "value": "0.1"}],
            "framework": "pytorch",
            "trainer": {"replicas": 4, "gpu": 8, "cpu": 32, "memory": "64Gi"},
            "volume": {"claimName": "out-claim", "mountPath": "/out", "subPath": "a"},
            "datasets": [{"claimName": "in-claim", "mountPath": "/in"}],
            "recovery": {"maxRestarts": 7},
            "suspend": True,
            "activeDeadlineSeconds": 60,
            "ttlSecondsAfterFinished": 0,
        },
        [],
    )


@pytest.mark.parametrize("make", [paddle, paddleflow])
@pytest.mark.parametrize("launcher", [[*LAUNCH, "--log_dir", "x"], ["fleetrun"]])
def test_pservers_run_the_script_without_its_launcher(make, launcher):
    spec, notes = converted(make(role(3, command=[*launcher, "a.py"]), role(2, command=launcher, args=["b.py"])))
    assert (spec["command"], spec["trainer"]) == (["python", "a.py"], {"replicas": 3})
    assert spec["pserver"] == {"replicas": 2, "command": ["python", "b.py"]}
    assert [f"{launcher[-1]}`" in note for note in notes] == [True, True]


def test_what_the_roles_do_not_share_stays_with_each():
    worker = role(env=[{"name": "A", "value": "1"}], volumeMounts=[mount("v", "/v")], pod={"volumes": [claim("v")]})
    pods = pods_of(convert(paddleflow(worker, role(image="example.com/server")))[0])
    seen = {
        name: (pod["containers"][0]["image"], '"A"' in json.dumps(pod), "v-claim" in json.dumps(pod))
        for name, pod in pods.items()
    }
    assert seen == {"trainer": ("example.com/train", True, True), "pserver": ("example.com/server", False, False)}


@pytest.mark.parametrize(
    ("make", "written", "kept"),
    [
        (pytorch, "torchrun --nnodes 2 --node-rank=0 --nproc_per_node 4 a.py", "torchrun --nproc_per_node 4 a.py"),
        (pytorch, "torchrun --nnode=2 --run-path --rdzv_id x a.py --nnodes 3", "torchrun --run-path a.py --nnodes 3"),
        (pytorch, "python -m torch.distributed.run -r3 --nnodes 1 -m a", "python -m torch.distributed.run -r3 -m a"),
        (paddle, "/bin/fleetrun --master=a:1 --gpus 0 --rank -1 a.py --rank 1", "/bin/fleetrun --gpus 0 a.py --rank 1"),
        (paddleflow, "fleetrun --ips $(PADDLE_TRAINERS) a.py", "fleetrun a.py"),
    ],
)
def test_a_launcher_loses_its_options_for_nodes_and_the_script_keeps_its_own(make, written, kept):
    first, *rest = written.split()
    spec, notes = converted(make(role(command=[first], args=rest, resources=gpus(4))))
    assert (spec["command"] + spec["args"], spec["trainer"]) == (kept.split(), {"replicas": 2, "gpu": 4})
    assert ["command: loses `--" in note for note in notes] == [True]


def test_a_master_may_differ_in_its_node_rank():
    master, worker = (role(1, command=["torchrun", f"--node_rank={rank}", "a.py"]) for rank in (0, "$(RANK)"))
    assert converted(pytorch(worker, master))[0]["command"] == ["torchrun", "a.py"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (pytorch(role(resources=gpus(4))), {"trainer": {"replicas": 2, "gpu": 4, "processes": 1}}),
        (
            paddle(role(resources=gpus(1, "huawei.com/Ascend910"))),
            {"trainer": {"replicas": 2, "gpu": 1, "gpuResource": "huawei.com/Ascend910"}},
        ),
        (pytorch(nprocPerNode="2"), {"env": [{"name": "PET_NPROC_PER_NODE", "value": "2"}]}),
        (pytorch(role(env=OWN_PROCESSES, resources=gpus(2))), {"env": None}),
        (pytorch(elasticPolicy={"nProcPerNode": 3}), {"env": [{"name": "PET_NPROC_PER_NODE", "value": "3"}]}),
        (
            pytorch(role(resources=gpus(2, "nvidia.com/mig-1g.10gb"))),
            {"env": [{"name": "PET_NPROC_PER_NODE", "value": "auto"}]},
        ),
        (
            pytorch(role(4), elasticPolicy={"minReplicas": 2, "maxReplicas": 4, "maxRestarts": 9}),
            {"trainer": {"replicas": 4, "minReplicas": 2}, "recovery": {"maxRestarts": 9}},
        ),
        (paddle(role(restart="Never"), runPolicy={"backoffLimit": 4}), {"recovery": {"maxRestarts": 0}}),
        (
            paddle(role(restart="ExitCode")),
            {"recovery": {"rules": [{"exitCodes": list(range(1, 128)), "action": "Fail"}]}},
        ),
        (paddleflow(), {"recovery": {"maxRestarts": 0}}),
        (paddleflow(elastic=1), {"recovery": None}),
        (paddleflow(ps=role(), intranet="Host"), {"template": {"spec": {"hostNetwork": True}}}),
        (
            paddleflow(schedulingPolicy={"queue": "q", "priorityClass": "high"}),
            {"scheduling": {"gang": "volcano", "queue": "q", "priorityClassName": "high"}},
        ),
        (
            paddle(role(pod={"schedulerName": "scheduler-plugins-scheduler"})),
            {"scheduling": {"gang": "coscheduling"}, "trainer": {"replicas": 2}},
        ),
    ],
)
def test_a_field_keeps_its_meaning(source, expected):
    spec, _ = converted(source)
    assert {name: spec.get(name) for name in expected} == expected


def test_a_job_that_waited_for_kueue_is_not_left_suspended():
    source = pytorch(runPolicy={"suspend": True}, elasticPolicy={"minReplicas": 1})
    source["metadata"]["labels"] = {KUEUE_LABEL: "research"}
    document, notes = convert(source)
    assert document["metadata"]["labels"] == {KUEUE_LABEL: "research"}
    assert ("suspend" in document["spec"], document["spec"]["trainer"]) == (False, {"replicas": 2})
    assert "spec.elasticPolicy.minReplicas: is left out: Kueue admits all pods or none" in map(str, notes)


def test_a_request_gains_no_limit_and_a_variable_follows_its_container():
    resources = {"requests": {"cpu": 2, "memory": "1Gi"}, "limits": {"memory": "2Gi"}}
    env = [{"name": "A", "valueFrom": {"resourceFieldRef": {"containerName": "paddle", "resource": "limits.memory"}}}]
    (main,) = pods_of(convert(paddle(role(resources=resources, env=env)))[0])["trainer"]["containers"]
    assert main["resources"] == resources
    assert main["env"][-1]["valueFrom"]["resourceFieldRef"]["containerName"] == "main"


MOUNTS = st.lists(
    st.tuples(st.sampled_from(["data", "dataset-0", "own-data", "b"]), st.booleans(), st.sampled_from([None, "part"])),
    max_size=4,
)


@settings(max_examples=60)
@given(MOUNTS, MOUNTS, st.lists(st.sampled_from(["claim", "read-only", "host"]), min_size=4, max_size=4))
def test_every_container_sees_the_same_storage_at_the_same_paths(own, others, kinds):
    def mounts(drawn):
        return [mount(name, f"/m{at}", readOnly=only, subPath=part) for at, (name, only, part) in enumerate(drawn)]

    def storage(pod):
        volumes = {each["name"]: each for each in pod["volumes"]}
        seen = {}
        for at, container in enumerate(pod["containers"] + pod["initContainers"]):
            for each in (each for each in container.get("volumeMounts", []) if each["mountPath"].startswith("/m")):
                source = volumes[each["name"]].get("persistentVolumeClaim") or volumes[each["name"]]["hostPath"]
                is_read_only = bool(each.get("readOnly") or source.get("readOnly"))
                seen[at, each["mountPath"]] = source.get("claimName") or source, each.get("subPath"), is_read_only
        return seen

    volumes = [
        {"name": name, "hostPath": {"path": name}} if kind == "host" else claim(name, readOnly=kind == "read-only")
        for name, kind in zip(["data", "dataset-0", "own-data", "b"], kinds, strict=True)
    ]
    first = {"name": "fetch", "image": "example.com/fetch", "volumeMounts": mounts(others)}
    source = paddle(role(volumeMounts=mounts(own), pod={"volumes": volumes, "initContainers": [first]}))
    before = source["spec"]["paddleReplicaSpecs"]["Worker"]["template"]["spec"]
    assert storage(pods_of(convert(source)[0])["trainer"]) == storage(before)


def two_claims():
    return role(volumeMounts=[mount("a", "/a"), mount("b", "/b")], pod={"volumes": [claim("a"), claim("b")]})


def with_second_container(name):
    worker = role()
    worker["template"]["spec"]["containers"].append({"name": name, "image": "example.com/board"})
    return worker


def from_label(label):
    return [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{label}']"}}}]


@pytest.mark.parametrize(
    ("source", "note"),
    [
        (paddle(elasticPolicy={"minReplicas": 1}), "spec.elasticPolicy: is left out: Kubeflow never acted on it"),
        (pytorch(elasticPolicy={"rdzvBackend": "etcd"}), "rdzvBackend: is left out"),
        (pytorch(elasticPolicy={"maxReplicas": 8}), "maxReplicas: is left out"),
        (pytorch(runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"}), "managedBy: is left out"),
        (pytorch(runPolicy={"schedulingPolicy": {}}), "does not tell which gang scheduler"),
        (paddleflow(schedulingPolicy={"queue": "q", "minAvailable": 1}), "minAvailable: is left out"),
        (pytorch(role(command=["torchrun", "a.py"])), "not one for each core"),
        (pytorch(role(env=OWN_PROCESSES)), "loses PET_NPROC_PER_NODE, which Kubeflow overwrote"),
        (pytorch(nprocPerNode="4"), "WORLD_SIZE, which Kubeflow multiplied by 4"),
        (pytorch(role(command=["sh", "-c", "cd a; torchrun --nproc 1 --nnodes=2 a.py"])), "unless --nnodes only"),
        (pytorch(role(args=["--at", "job-master-0:23456"])), "args: names job-master-0, but no pod has that host"),
        (pytorch(role(env=from_label("training.kubeflow.org/replica-index"))), "but no pod has that label"),
        (paddle(role(args=["$(PADDLE_JOB_ID)"])), "names PADDLE_JOB_ID, but paddlecrew does not set"),
        (paddleflow(role(command=[*LAUNCH, "a.py", "$(PADDLE_TRAINER_ID)"])), "names PADDLE_TRAINER_ID"),
        (paddleflow(role(env=[{"name": "N", "value": "$(PADDLE_TRAINERS_NUM)"}])), "expands only in command and args"),
        (paddle(role(command=[*LAUNCH, "a.py"]), role(command=["sh", "a.sh"])), "must not lead to paddle.distributed"),
        (paddle(with_second_container("board")), "containers[1]: becomes a sidecar"),
        (paddle(two_claims()), "has several writable claims"),
        (paddle(role(pod={"serviceAccountName": "a"})), "automountServiceAccountToken: true"),
        (paddle(role(restart="Always")), "no longer restarts after a success"),
        (pytorch(role(), role(1, restart="Never")), "Master: gets the restartPolicy OnFailure too"),
        (paddle(**{"\x1b[2J": 1}), r"spec.\x1b[2J: is left out"),
    ],
)
def test_what_changes_is_named(source, note):
    assert note in "\n".join(converted(source)[1])


def test_the_user_and_the_end_of_restarts_are_named_unless_the_job_settles_them():
    assert [bool(USUAL_NOTES.search(each.message)) for each in convert(paddle())[1]] == [True, True]
    assert convert(paddle(role(securityContext={"runAsUser": 0}), runPolicy={"backoffLimit": 1}))[1] == []


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (pytorch(role(command=None, args=["a"])), r"containers\[0\].command: is required, since .* entrypoint"),
        (pytorch(role(resources=gpus(8)), role(1)), r"Master.*limits.nvidia.com/gpu: differs from that of Worker"),
        (pytorch(role(name="train")), "needs a container named pytorch"),
        (pytorch(role(0)), "Worker.replicas: must be at least 1"),
        (pytorch(role(args=["--lr", 0.1])), r"args\[1\]: must be text"),
        (pytorch(role(env=[{"name": "DATA_DIR", "value": "/a"}])), r"env\[0\]: DATA_DIR is set by paddlecrew"),
        (pytorch(role(restart="never")), "restartPolicy must be"),
        (pytorch() | {"spec": {"pytorchReplicaSpecs": {"Chief": {}}}}, "Chief: the roles are one Master and one"),
        (pytorch() | {"kind": "TFJob"}, "must be TrainingJob, or one that converts: PaddleJob of"),
        (pytorch() | {"apiVersion": "kubeflow.org/v1beta2"}, "PyTorchJob of kubeflow.org/v1,"),
        (paddle(role(command=["sh", "-c", "fleetrun a.py"]), role()), "with pservers, run the script itself"),
        (paddle(role(command=["env", "A=1", "fleetrun", "a.py"]), role()), "with pservers, run the script itself"),
        (paddle(with_second_container("main")), "rename the container main"),
        (paddleflow(heter={}), "spec.heter: cannot be converted"),
    ],
)
def test_a_job_that_would_not_do_the_same_is_refused_with_the_reason(source, reason):
    with pytest.raises(InvalidJobError, match=reason):
        convert(source)


def rich_role(count):
    pod = {"volumes": [claim("a"), {"name": "b", "emptyDir": {"medium": "Memory"}}], "schedulerName": "volcano"}
    main = {
        "env": from_label("a"),
        "resources": gpus(2),
        "ports": [{"containerPort": 1}],
        "args": ["--ips", "a", "a.py"],
    }
    volume_mounts = [mount("a", "/a"), mount("b", "/dev/shm")]
    return role(count, pod | {"securityContext": {"fsGroup": 1}}, command=LAUNCH, volumeMounts=volume_mounts, **main)


RUN_POLICY = {"backoffLimit": 1, "suspend": False, "schedulingPolicy": {"queue": "q", "minAvailable": 3}}
RICH = [
    pytorch(rich_role(2), rich_role(1), runPolicy=RUN_POLICY, elasticPolicy={"minReplicas": 1}, nprocPerNode="2"),
    paddle(rich_role(2), rich_role(1), runPolicy=RUN_POLICY),
    paddleflow(rich_role(2), rich_role(1), intranet="Host", withGloo=1, schedulingPolicy={"queue": "q"}),
]


def places(source):
    return sorted({path[:end] for path, _ in leaves(source, ()) for end in range(1, len(path) + 1)}, key=str)


def with_value(source, path, value):
    holder = source = json.loads(json.dumps(source))
    for part in path[:-1]:
        holder = holder[part]
    holder[path[-1]] = value
    return source


@pytest.mark.parametrize("source", RICH, ids=["pytorch", "paddle", "paddleflow"])
def test_an_unknown_field_anywhere_is_kept_or_named(source):
    for path in {(), *(place[:-1] for place in places(source) if isinstance(place[-1], str))}:
        try:
            outcome = convert(with_value(source, (*path, "novelty"), "x"))
        except InvalidJobError as error:
            outcome = error
        assert "novelty" in str(outcome), path


@pytest.mark.parametrize("source", RICH, ids=["pytorch", "paddle", "paddleflow"])
def test_a_value_of_any_shape_anywhere_converts_or_is_refused(source):
    outcomes = set()
    for path in places(source):
        for value in (None, "", -1, [], [None], [[]], {}, {"a": []}):
            try:
                outcomes.add(convert(with_value(source, path, value))[0]["kind"])
            except InvalidJobError:
                outcomes.add("refused")
    assert outcomes == {"TrainingJob", "refused"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.yaml").write_text(FILE)
    return tmp_path / "old.yaml"


def test_convert_prints_a_short_job_and_gives_each_note_its_line(file, caplog):
    file.write_text(FILE + "---\nkind: ConfigMap\n")
    assert paddlecrew("convert old.yaml --set trainer.template=null --set trainer.gpu=2").stdout == (
        "apiVersion: paddlecrew.io/v1\nkind: TrainingJob\nmetadata: {name: bert}\nspec:\n  image: example.com/bert\n"
        "  command: [torchrun, train.py]\n  framework: pytorch\n  trainer: {replicas: 4, gpu: 2}\n"
        "  recovery: {maxRestarts: 5}\n"
    )
    assert [each.split(": ")[0] for each in caplog.messages] == ["old.yaml:7", "old.yaml:16", "old.yaml:21"]


def test_the_printed_job_reads_back_the_same_and_still_generates_its_name(file):
    source = pytorch(role(args=["1e-3", "y", "a, b", "$(RANK)"], env=[{"name": "A", "value": AWKWARD_TEXT}]))
    file.write_text(json.dumps(source | {"metadata": {"generateName": "job-"}}))
    printed = read_value(paddlecrew("convert old.yaml").stdout)
    assert (printed["metadata"], printed["spec"]) == ({"generateName": "job-"}, convert(source)[0]["spec"])


def test_every_reader_takes_the_file_and_the_sdk_a_stored_job(file):
    stored = yaml.safe_load(FILE) | {"status": {}, "metadata": {"name": "bert", "uid": "1", "finalizers": ["a"]}}
    expected = Client().convert(file)
    assert Client().convert(stored) == json.loads(paddlecrew("submit old.yaml --dry-run -o json").stdout) == expected
    assert read_job(file).spec == TrainingJob.model_validate(expected).spec


def test_a_given_command_stands_in_for_the_entrypoint():
    source = pytorch(role(command=None, args=["--nnodes=2", "a.py"], resources=gpus(2)))
    spec = Client().convert(source, changes={"command": ["torchrun"]})["spec"]
    assert (spec["command"], spec["args"], spec["trainer"]) == (["torchrun"], ["a.py"], {"replicas": 2, "gpu": 2})
    with pytest.raises(InvalidError, match="entrypoint"):
        Client().convert(source)


def test_a_command_given_for_the_pservers_does_not_replace_the_trainers():
    with pytest.raises(InvalidError, match=r"spec\.ps: needs its command in the file"):
        Client().convert(paddleflow(ps=role(command=None)), changes={"command": ["python", "server.py"]})


def test_a_mistake_is_placed_in_the_file_or_said_to_be_in_the_result(file):
    file.write_text(FILE.replace("replicas: 3", "replicas: three"))
    assert (
        "old.yaml:19: spec.pytorchReplicaSpecs.Worker.replicas: must" in paddlecrew("convert old.yaml", code=2).stderr
    )
    file.write_text(FILE.replace("PyTorchJob", "pytorchjob"))
    assert "old.yaml:2: kind: must be TrainingJob, or one that" in paddlecrew("convert old.yaml", code=2).stderr
    file.write_text(FILE.replace("name: bert", "name: Bert"))
    assert "old.yaml:3: metadata.name: must" in paddlecrew("convert old.yaml", code=2).stderr
    with pytest.raises(JobFileError, match=r"old\.yaml:3: metadata\.name: must"):
        read_job(file)
    file.write_text(FILE.replace("backoffLimit: 5", "backoffLimit: -5"))
    assert "old.yaml: as a TrainingJob, spec.recovery.maxRestarts" in paddlecrew("convert old.yaml", code=2).stderr
