"""What ranks see on the cluster, and how their ends become the job's."""

import json
import re

import pytest

from tests.cluster import wait_until
from tests.jobs import AWKWARD_TEXT, job, python

PRINT_VARIABLES = python("print(json.dumps({**os.environ, 'argv': sys.argv[1:]}))")


def printed(here, name="job"):
    return {rank: json.loads(text) for rank, text in re.findall(r"^\[(\w+-\d+)\] (\{.*)$", here.logs(name), re.M)}


def test_two_pods_of_four_gpus_run_ranks_0_to_7_each_with_its_device(here, cluster):
    here.apply(job(command=PRINT_VARIABLES, args=["$(RANK_ID)"], trainer={"replicas": 2, "gpu": 4, "cpu": 8}))
    assert here.reaches("Succeeded")["ranks"]["succeededIndexes"] == "0-7"

    seen = printed(here)
    for rank in range(8):
        variables = seen[f"trainer-{rank}"]
        assert variables["argv"] == [variables["RANK_ID"]] == [variables["PADDLE_TRAINER_ID"]] == [str(rank)]
        assert variables["DEVICE_ID"] == variables["FLAGS_selected_gpus"] == str(rank % 4)
        assert variables["RANK_SIZE"] == "8"
        assert variables["OMP_NUM_THREADS"] in ("1", "2")  # Two, if the machine has the cores.
        assert variables["PADDLE_TRAINER_ENDPOINTS"].split(",")[rank] == variables["PADDLE_CURRENT_ENDPOINT"]
    assert len({variables["PADDLE_CURRENT_ENDPOINT"] for variables in seen.values()}) == 8
    assert {pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] for pod in here.pods().values()} == {
        "4"
    }


@pytest.mark.stand_in("the pretend GPUs have no device plugin that could name them")
def test_each_rank_sees_all_the_gpus_that_its_pod_was_given(here, cluster):
    here.apply(job(command=PRINT_VARIABLES, trainer={"gpu": 4}))
    here.reaches("Succeeded")
    assert [len(variables["NVIDIA_VISIBLE_DEVICES"].split(",")) for variables in printed(here).values()] == [4] * 4


def test_text_reaches_the_rank_byte_for_byte_and_secrets_stay_off_the_volume(here, volume):
    here.kubectl("create", "secret", "generic", "keys", "--from-literal=TOKEN=hunter2")
    name = "a" * 63
    resource = job(
        name,
        command=[*PRINT_VARIABLES, AWKWARD_TEXT],
        args=["$$(RANK_ID)", "$(NESTED)", "$(UNKNOWN)"],
        env=[{"name": "TEXT", "value": AWKWARD_TEXT}, {"name": "NESTED", "value": "$$(RANK_ID) hunter2"}],
        envFrom=[{"secretRef": {"name": "keys"}}],
        volume={"output": "输出 $(x)"},
        trainer={"cpu": 0.5},
    )
    resource["metadata"]["labels"] = {"team": "speech"}
    here.apply(resource)
    here.reaches("Succeeded", name)

    variables = printed(here, name)["trainer-0"]
    assert variables["argv"] == [AWKWARD_TEXT, "$(RANK_ID)", "$(RANK_ID) hunter2", "$(UNKNOWN)"]
    assert (variables["TEXT"], variables["TOKEN"]) == (AWKWARD_TEXT, "hunter2")
    assert (variables["OUTPUT_DIR"], variables["NVIDIA_VISIBLE_DEVICES"]) == ("/data/输出 $(x)", "void")
    assert here.released(name)["trainer-0"]["metadata"]["labels"]["team"] == "speech"
    assert "RANK_ID=0" in (
        stored := volume.read("输出 $(x)/logs/trainer-0/env.log") + volume.read("输出 $(x)/job.json")
    )
    assert "hunter2" not in stored


def test_a_rank_has_a_home_shared_memory_and_read_only_datasets(here, volume):
    volume.write("team/input", "ours")
    source = """
        Path.home().joinpath("cache").mkdir()
        shm = os.statvfs("/dev/shm")
        assert shm.f_blocks * shm.f_frsize >= 2**30
        assert Path("/data/input").read_text() == Path("/all/team/input").read_text() == "ours"
        assert not os.access("/all", os.W_OK)
    """
    datasets = [{"claimName": "training-data", "mountPath": "/all"}]
    here.apply(job(command=python(source), volume={"subPath": "team"}, datasets=datasets, trainer={"memory": "1Gi"}))
    here.reaches("Succeeded")


def test_prepare_runs_once_before_any_rank_and_before_require_is_checked(here, volume):
    prepare = python("wait_for('go'); print('prepared', file=open('/data/made', 'a'))")
    trainer = python("assert open('/data/made').read() == 'prepared\\n'; sys.exit(attempt == 0)")
    spec = {"volume": {"output": "out", "require": ["made"]}, "trainer": {"replicas": 2}}
    here.apply(job(command=trainer, prepare={"command": prepare}, **spec))
    here.reaches("Preparing")
    assert list(wait_until(here.pods, "a pod")) == ["prepare-0"]
    volume.write("out/go")
    assert here.reaches("Succeeded")["restarts"] == 1
    assert here.released()["prepare-0"]["status"]["phase"] == "Succeeded"


def test_a_missing_required_file_fails_the_job_by_name_before_any_rank_starts(here, volume):
    volume.write("there")
    spec = {"volume": {"require": ["there", "speech/vocab.txt"]}, "trainer": {"replicas": 2}}
    here.apply(job(command=["touch", "/data/started"], **spec))
    status = here.reaches("Failed")
    assert status["reason"] == "MissingData"
    assert "lacks speech/vocab.txt;" in status["message"]
    here.released()
    assert "started" not in volume.files()


def test_status_names_the_ranks_and_a_failed_one_stops_the_others(here, volume):
    source = """
        report(step=7, loss=0.25, **{"pass": 2})
        if rank == 2:
            wait_for("fail")
            sys.exit("the last line")
        if rank:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            time.sleep(600)
    """
    spec = {"trainer": {"replicas": 2, "processes": 2}, "recovery": {"maxRestarts": 0}, "volume": {"output": "out"}}
    here.apply(job(command=python(source), passes=3, **spec))
    status = here.until(lambda status: status["ranks"]["summary"] == "3/4 running, 1/4 done" and "progress" in status)
    assert (status["ranks"]["runningIndexes"], status["ranks"]["succeededIndexes"]) == ("1-3", "0")
    assert (status["progress"]["summary"], status["progress"]["metrics"]) == ("pass 2/3, step 7", {"loss": 0.25})

    volume.write("out/fail")
    status = here.reaches("Failed")
    (failure,) = status["failures"]
    assert (failure["rank"], failure["exitCode"], failure["logTail"]) == (2, 1, "the last line")
    assert (failure["pod"], failure["node"]) == (
        here.pod_name("trainer-1"),
        here.pods()["trainer-1"]["spec"]["nodeName"],
    )
    assert status["ranks"]["summary"] == "1/4 done, 1/4 failed"
    assert len(here.released()) == 2


def test_sidecars_and_helpers_stop_with_the_job(here, image):
    sidecar = {"name": "board", "image": image, "command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"]}
    here.apply(
        job(
            command=["sh", "-c", "sleep 600 & (sleep 0.3; echo worker done) &"],
            env=[{"name": "PADDLECREW_IDLE_SECONDS", "value": "3"}],
            template={"spec": {"containers": [sidecar]}},
        )
    )
    here.reaches("Succeeded")
    assert here.released()["trainer-0"]["status"]["phase"] == "Succeeded"
    assert "worker done" in here.logs()


def test_the_finish_step_gets_the_gpus_that_the_failed_ranks_held(here, client, volume):
    step = {"command": ["sh", "-c", 'echo "told $PADDLECREW_RESULT: $PADDLECREW_MESSAGE"'], "gpu": 8}
    one_node = {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-1"}}}
    spec = {"trainer": {"gpu": 8, "processes": 1}, "recovery": {"maxRestarts": 0}, "template": one_node, "volume": {}}
    here.apply(job(command=["sh", "-c", "exit 3"], finish=step, **spec))
    status = here.reaches("Failed")
    assert (status["failures"][-1]["exitCode"], status.get("warnings")) == (3, None)
    assert [line.text for line in client.logs("job", role="finish")] == [f"told Failed: {status['message']}"]
