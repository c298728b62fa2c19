import json

import pytest

from paddlecrew.protocol.messages import Peer
from tests.agent.harness import program, until
from tests.agent.test_starting import DUMP, variables

OTHER = Peer(-1, "127.0.0.9", [7, 8, 9])


def run_second(pod, **orders):
    pod.order("run", trainers=[OTHER, pod.ready()], **orders)
    until(lambda: pod.report["ranks"])
    return pod


def test_a_pytorch_rank_gets_torchruns_variables_and_none_of_paddles(start):
    seen = variables(run_second(start(DUMP, framework="pytorch", processes=2), max_restarts=5), 1, "trainer-3")
    expected = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "GROUP_RANK": "1"}
    expected.update(MASTER_ADDR="127.0.0.9", MASTER_PORT="9", TORCHELASTIC_MAX_RESTARTS="5")
    assert seen.items() >= expected.items()
    assert not [name for name in seen if name.startswith(("PADDLE_", "PET_"))]


def test_torchrun_itself_is_told_of_the_pods_and_their_devices(start):
    seen = variables(run_second(start(DUMP, framework="pytorch", devices=8)), 0, "trainer-1")
    options = [seen[f"PET_{name}"] for name in ("NNODES", "NODE_RANK", "NPROC_PER_NODE", "MASTER_PORT")]
    assert options == ["2", "1", "8", "9"]


def test_the_first_mindspore_pod_also_runs_the_scheduler_which_is_no_rank(start):
    pod = start(DUMP, framework="mindspore", processes=2).run()
    worker = variables(pod, 1)
    scheduler = json.loads(until(lambda: (log := pod.log("scheduler-0")).endswith(b"\n") and log))
    assert [worker[name] for name in ("MS_ROLE", "MS_NODE_ID", "MS_WORKER_NUM")] == ["MS_WORKER", "1", "2"]
    assert (scheduler["MS_ROLE"], scheduler["MS_SCHED_PORT"]) == ("MS_SCHED", worker["MS_SCHED_PORT"])
    assert (len(pod.report["ranks"]), pod.report["failed_scheduler"]) == (2, None)


def test_the_other_mindspore_pods_run_none(start):
    pod = run_second(start(DUMP, framework="mindspore", processes=2))
    assert variables(pod, 0, "trainer-2")["MS_SCHED_HOST"] == "127.0.0.9"
    assert not (pod.output / "logs/scheduler-0").exists()


def test_a_scheduler_that_fails_is_reported(start):
    command = program("sys.exit('no port') if os.environ['MS_ROLE'] == 'MS_SCHED' else time.sleep(60)")
    pod = start(command, framework="mindspore", processes=2).run()
    assert until(lambda: pod.report["failed_scheduler"])["log_tail"] == "no port\n"


@pytest.mark.parametrize("joins", [False, True])
def test_a_lone_rank_gets_a_scheduler_only_if_it_calls_for_one(start, joins):
    source = f"""
        import socket
        if os.environ["MS_ROLE"] == "MS_SCHED":
            socket.create_server(("127.0.0.1", int(os.environ["MS_SCHED_PORT"])))
            (out / "served").touch()
        elif {joins}:
            socket.create_connection((os.environ["MS_SCHED_HOST"], int(os.environ["MS_SCHED_PORT"])))
            wait_for("served")
    """
    pod = start(program(source), framework="mindspore").run()
    assert pod.ended()["state"] == "succeeded"
    assert (pod.output / "logs/scheduler-0").exists() == joins


@pytest.mark.parametrize("name", ["RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH"])
def test_a_rank_table_of_the_users_own_is_given_under_both_names(start, tmp_path, name):
    (tmp_path / "mine.json").write_text("{}")
    pod = run_second(start(DUMP, framework="mindspore", env={name: str(tmp_path / "mine.json")}), rank_table="ours")
    seen = variables(pod, 0, "trainer-1")
    assert seen["RANK_TABLE_FILE"] == seen["MINDSPORE_HCCL_CONFIG_PATH"] == str(tmp_path / "mine.json")
    assert "MS_ROLE" not in seen and pod.report["has_rank_table"]


def test_an_empty_path_asks_for_the_dynamic_cluster(start):
    pod = run_second(start(DUMP, framework="mindspore", env={"RANK_TABLE_FILE": ""}))
    assert variables(pod, 0, "trainer-1")["MS_ROLE"] == "MS_WORKER" and pod.report["has_rank_table"]


def test_a_missing_rank_table_is_named_before_any_rank_starts(start):
    pod = start(DUMP, framework="mindspore", env={"RANK_TABLE_FILE": "/nowhere/hccl.json"})
    pod.ready()
    assert "/nowhere/hccl.json does not exist" in pod.report["problem"]["message"]
