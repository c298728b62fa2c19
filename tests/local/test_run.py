import json
import os
import pty
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.agent.harness import is_alive, until
from tests.jobs import AWKWARD_TEXT, ROOT, job, python, script

DUMP = python("(out / f'{rank}.json').write_text(json.dumps({**os.environ, 'argv': sys.argv[1:]}))")
IN_OUT = {"output": "out"}
SLEEPERS = job(
    command=["sh", "-c", "setsid sleep 600 & echo $$$$ $PPID $! > $OUTPUT_DIR/pids-$RANK_ID; wait"],
    trainer={"replicas": 2},
    volume=IN_OUT,
)


def seen(runs, rank=0):
    return json.loads((runs.folder / f"out/{rank}.json").read_text())


def pids(runs, rank):
    path = runs.folder / f"out/pids-{rank}"
    return [int(pid) for pid in until(lambda: path.exists() and path.read_text()).split()]


def test_json_output_is_the_final_resource_and_nothing_else(runs):
    result = runs.finish(
        job(command=python("print('hello'); report(accuracy=0.5)"), trainer={"processes": 2}), "-o", "json"
    )
    status = json.loads(result.stdout)["status"]
    assert (result.returncode, status["phase"], status["progress"]["metrics"]) == (0, "Succeeded", {"accuracy": 0.5})
    assert "[trainer-1] hello\n" in result.stderr


def test_a_failure_exits_1_and_ends_with_its_cause_in_plain_lines(runs):
    result = runs.finish(
        job(
            command=python("time.sleep(600) if rank == 0 else 1 / 0"),
            trainer={"replicas": 2},
            recovery={"maxRestarts": 1},
        )
    )
    assert (result.returncode, "\x1b" in result.stdout) == (1, False)
    assert result.stdout.splitlines()[-1] == (
        "job: Failed (PythonException): trainer 1 raised an exception (exit code 1): "
        "ZeroDivisionError: division by zero. Gave up after 1 restart."
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"pases": 1}, "job.yaml:11: spec.pases: unknown field; did you mean passes?"),
        ({"suspend": True}, "job.yaml:11: spec.suspend: is true"),
        ({"template": {"spec": {"restartPolicy": "Always"}}}, "job.yaml:13: spec.template.spec.restartPolicy"),
        ({"datasets": [{"claimName": "big", "mountPath": "/no/such"}]}, "--dataset big=DIR"),
        ({"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]}, "export KEY"),
    ],
)
def test_a_job_that_cannot_run_is_refused_with_exit_code_2(runs, spec, message):
    result = runs.finish(job(**spec))
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_text_and_variables_arrive_as_on_a_cluster(runs):
    env = [
        {"name": "TEXT", "value": AWKWARD_TEXT},
        {"name": "CACHE", "value": "$(OUTPUT_DIR)/$$"},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    ]
    resource = job(command=DUMP, args=[AWKWARD_TEXT, "$(RANK_SIZE)"], env=env, volume=IN_OUT)
    assert runs.finish(resource, env=os.environ | {"KEY": "mine"}).returncode == 0
    variables = seen(runs)
    assert variables.get("SSL_CERT_FILE") == os.environ.get("SSL_CERT_FILE")
    assert (variables["argv"], variables["TEXT"]) == ([AWKWARD_TEXT, "1"], AWKWARD_TEXT)
    assert (variables["CACHE"], variables["KEY"]) == (f"{runs.folder}/out/$", "mine")


def test_a_job_with_no_volume_keeps_its_output_in_the_folder_that_it_is_given(runs):
    assert runs.finish(job(command=DUMP)).returncode == 0
    assert len(list(runs.folder.glob("runs/job-*/0.json"))) == 1


@pytest.mark.parametrize("scratch", [False, True])
def test_with_no_folder_given_it_keeps_it_in_the_current_one_unless_it_is_scratch(runs, scratch):
    command = runs.command(job(command=DUMP, scratch=scratch))[:-2]
    subprocess.run(command, cwd=runs.folder, check=True, capture_output=True)
    assert len(list(runs.folder.glob("runs/job-*/0.json"))) == (not scratch)


def test_paths_under_a_mount_point_lead_to_its_folder(runs):
    words = ["/data/a", "--set=/big", "/database", "see /data/a"]
    resource = job(command=DUMP, args=words, volume=IN_OUT, datasets=[{"claimName": "big", "mountPath": "/big"}])
    runs.finish(resource, "--dataset", f"big={ROOT}")
    assert seen(runs)["argv"] == [f"{runs.folder}/a", f"--set={ROOT}", *words[2:]]


def test_each_pod_gets_its_own_gpus_and_one_without_sees_none(runs):
    prepare = {"command": python("assert os.environ['CUDA_VISIBLE_DEVICES'] == ''")}
    resource = job(command=DUMP, trainer={"replicas": 2, "gpu": 2}, prepare=prepare, volume=IN_OUT)
    assert runs.finish(resource, env=os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}).returncode == 0
    devices = [(seen(runs, rank)["CUDA_VISIBLE_DEVICES"], seen(runs, rank)["DEVICE_ID"]) for rank in range(4)]
    assert devices == [("4,5", "0"), ("4,5", "1"), ("6,7", "0"), ("6,7", "1")]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_runner(runs, number, code):
    runner = runs.start(SLEEPERS, env=os.environ | {"TMPDIR": str(runs.folder)})
    everyone = pids(runs, 0) + pids(runs, 1)
    runner.send_signal(number)
    assert runner.wait() == code
    until(lambda: not any(map(is_alive, everyone)))


def test_a_second_ctrl_c_kills_ranks_that_ignore_the_first(runs):
    runner = runs.start(
        job(command=["sh", "-c", "trap '' TERM; echo $$$$ > $OUTPUT_DIR/pids-0; sleep 600"], volume=IN_OUT)
    )
    (rank,) = pids(runs, 0)
    runner.send_signal(signal.SIGINT)
    next(line for line in runner.stdout if "again" in line)
    runner.send_signal(signal.SIGINT)
    assert (runner.wait(), is_alive(rank)) == (130, False)


def test_a_killed_agent_takes_its_ranks_along_and_is_replaced(runs):
    runs.start(SLEEPERS)
    rank, agent, helper = pids(runs, 1)
    os.kill(agent, signal.SIGKILL)
    until(lambda: pids(runs, 1)[1] != agent)
    assert not is_alive(rank) and not is_alive(helper)


def test_a_terminal_shows_a_table_of_ranks_and_a_progress_bar(runs):
    ours, theirs = pty.openpty()
    resource = job(command=python("print('[red]text'); report(step=5, steps=10, loss=0.5)"), trainer={"processes": 2})
    runner = runs.start(resource, stdout=theirs, stdin=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # How a terminal says that the other side has closed.
        while chunk := os.read(ours, 4096):
            shown += chunk
    screen = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert runner.wait() == 0
    assert re.search(r"trainer-1 +succeeded +5 +loss 0.5", screen)
    assert "━━━" in screen and "[trainer-0] [red]text" in screen


@pytest.mark.slow
def test_launchers_in_two_pods_find_each_other(runs):
    (runs.folder / "train.py").write_text(script("collective.py"))
    command = ["python", "-m", "paddle.distributed.launch", "--nproc_per_node=2", "$(DATA_DIR)/train.py"]
    result = runs.finish(job(command=command, trainer={"replicas": 2}, volume={}, recovery={"maxRestarts": 0}))
    assert result.returncode == 0, result.stdout
    assert "[trainer-1] rank 2 of 4: ranks add up to 6, weights [2, -3]" in result.stdout


def test_a_local_run_does_without_spares_and_says_so(runs):
    result = runs.finish(job(trainer={"spares": 1}), "-o", "json")
    assert (result.returncode, "trainer.spares has no effect" in result.stderr) == (0, True)
    assert "spares" not in json.loads(result.stdout)["spec"]["trainer"]


def test_a_run_accounts_for_its_time_and_leaves_that_in_its_folder(runs):
    source = """
        time.sleep(0.4 * (not attempt))
        for step in range(1, 7 + 6 * attempt):
            report(step=step)
            time.sleep(0.05)
        sys.exit(not attempt)
    """
    began = time.monotonic()
    result = runs.finish(job(command=python(source), volume=IN_OUT), "-o", "json")
    account = json.loads(result.stdout)["status"]["time"]
    assert account == json.loads((runs.folder / "out/job.json").read_text())["status"]["time"]
    assert account["starting"] > 0.4 and 1.3 < sum(account.values()) < time.monotonic() - began
    assert account["training"] > 0 and account["recovering"] > 0 and account["queued"] == account["saving"] == 0


def test_a_pytorchjob_runs_with_the_ranks_that_kubeflow_would_give_it(runs):
    main = {"name": "pytorch", "image": "none", "command": ["sh", "-c", "echo $(RANK) of $WORLD_SIZE"]}
    role = {"template": {"spec": {"containers": [main]}}}
    spec = {"pytorchReplicaSpecs": {"Master": role, "Worker": role}, "novelty": 1}
    result = runs.finish(job() | {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": spec})
    assert (result.returncode, sorted(re.findall(r"\d of \d", result.stdout))) == (0, ["0 of 2", "1 of 2"])
    assert "spec.novelty: is left out" in result.stderr


@pytest.mark.parametrize(("code", "result"), [(0, "Succeeded"), (3, "Failed")])
def test_the_finish_step_reads_the_result_and_the_final_metrics(runs, code, result):
    step = python("""
        left = json.loads((out / "job.json").read_text())["status"]
        print("told", os.environ["PADDLECREW_RESULT"], left["phase"], left["progress"]["metrics"]["loss"])
    """)
    training = python(f"report(step=1, loss=0.5); sys.exit({code})")
    done = runs.finish(job(command=training, finish={"command": step}, volume={}, recovery={"maxRestarts": 0}))
    assert (f"told {result} {result} 0.5" in done.stdout, done.returncode) == (True, bool(code))
    (record,) = runs.folder.rglob("job.json")
    assert json.loads(record.read_text())["status"]["outcome"]["phase"] == result
