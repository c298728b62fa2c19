"""Two agents on one volume: an attempt and its successor, or two jobs."""

import os
import shutil
import signal

import pytest

from paddlecrew.agent.storage.fencing import is_held_by_another
from tests.agent.harness import is_alive, program, until

SAVES_ON_SIGTERM = """
name = os.environ["NAME"]
def save(*_):
    time.sleep(float(os.environ.get("SAVE_SECONDS", 0)))
    (out / "model").write_text(name)
    os._exit(0)
signal.signal(signal.SIGTERM, save)
(out / name).write_text(str(os.getpid()))
time.sleep(600)
"""


@pytest.fixture
def pod(start, tmp_path):
    def pod(name, job, **env):
        (tmp_path / name).mkdir()
        env = {"NAME": name, "OUTPUT_DIR": str(tmp_path / "shared"), **env}
        started = start(program(SAVES_ON_SIGTERM), folder=tmp_path / name, env=env, job=job)
        started.output = tmp_path / "shared"
        return started

    return pod


@pytest.mark.parametrize(("job", "attempt"), [("a", 1), ("b", 0)], ids=["the next attempt", "a later job"])
def test_a_node_that_wakes_to_its_pods_deletion_does_not_save_over_newer_work(pod, job, attempt):
    stale = pod("stale", "a").run()
    stale.wrote("stale")
    stale.agent.send_signal(signal.SIGSTOP)
    newer = pod("newer", job).run(attempt)
    newer.wrote("newer")
    newer.order("stop", attempt)
    assert newer.wrote("model") == "newer"
    stale.agent.send_signal(signal.SIGTERM)
    stale.agent.send_signal(signal.SIGCONT)
    stale.agent.wait()
    assert stale.wrote("model") == "newer"
    assert b"without a save" in stale.stdout


def test_the_volume_alone_ends_a_rank_that_hears_nothing(pod):
    stale = pod("stale", "a").run()
    rank = int(stale.wrote("stale"))
    stale.status = 503
    pod("newer", "a").run(1).wrote("newer")
    until(lambda: not is_alive(rank))
    assert not (stale.output / "model").exists()


@pytest.mark.parametrize("action", ["hold", "exit"])
def test_the_operator_alone_ends_it_too(pod, action):
    stale = pod("stale", "a").run()
    rank = int(stale.wrote("stale"))
    stale.order(action, 1)
    until(lambda: not is_alive(rank))
    assert not (stale.output / "model").exists()


def test_an_attempt_that_is_told_late_to_run_leaves_its_successor_alone(pod):
    newer = pod("newer", "a").run(1)
    rank = int(newer.wrote("newer"))
    assert pod("late", "a").run(0).ended()["diagnosis"]["reason"] == "Superseded"
    assert is_alive(rank)
    assert not (newer.output / "late").exists()


def test_a_running_job_keeps_its_folder_though_it_cannot_reach_the_operator(pod):
    first = pod("first", "a").run()
    rank = int(first.wrote("first"))
    first.status = 503
    second = pod("second", "b").run()
    diagnosis = second.ended()["diagnosis"]
    assert (diagnosis["reason"], diagnosis["retry"]) == ("OutputInUse", False)
    second.order("exit", result="{}")
    second.agent.wait()
    assert is_alive(rank)
    assert sorted(os.listdir(first.output)) == [".paddlecrew", "first", "logs"]
    first.agent.terminate()
    assert first.wrote("model") == "first"


def test_a_new_job_waits_for_a_deleted_one_to_save(pod):
    first = pod("first", "a", SAVE_SECONDS="2").run()
    first.wrote("first")
    first.agent.terminate()
    second = pod("second", "b").run()
    second.wrote("second")
    assert (first.output / "model").read_text() == "first"


def test_a_node_that_wakes_spares_a_job_that_began_in_a_new_folder_of_that_name(pod):
    stale = pod("stale", "b").run()
    stale.wrote("stale")
    stale.agent.send_signal(signal.SIGSTOP)
    shutil.rmtree(stale.output)
    newer = pod("newer", "a").run()
    newer.wrote("newer")
    # Once the newer job has beaten twice, the stale one's next look is overdue and comes before its stop.
    beats, owner = set(), stale.output / ".paddlecrew/owners/1.a.0"
    until(lambda: beats.add(owner.read_text()) or len(beats) > 2)
    stale.agent.send_signal(signal.SIGTERM)
    stale.agent.send_signal(signal.SIGCONT)
    stale.agent.wait()
    assert not (stale.output / "model").exists()
    assert os.listdir(owner.parent) == [owner.name]


def test_a_job_that_clears_its_output_folder_keeps_it(pod):
    first = pod("first", "a").run()
    first.wrote("first")
    shutil.rmtree(first.output)
    first.output.mkdir()
    assert until(lambda: is_held_by_another(str(first.output), "b"), timeout=20)


def test_a_copy_of_an_earlier_runs_folder_takes_nothing_over(pod):
    first = pod("first", "a").run()
    first.wrote("first")
    (first.output / ".paddlecrew/owners/7.earlier.0").write_text("e0000")
    assert is_held_by_another(str(first.output), "b")
    first.agent.terminate()
    first.agent.wait()
    assert (first.output / "model").read_text() == "first"


@pytest.mark.parametrize(
    "write",
    [
        "(out / 'model').write_text('stale')",
        "os.chdir(out); open('model', 'w')",
        "os.replace(out / 'draft', out / 'model')",
        "os.remove(out / 'model')",
        "import shutil; shutil.rmtree(out)",
    ],
)
def test_a_rank_that_wakes_before_its_agent_changes_no_file(start, write):
    source = f"""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        (out / "draft").write_text(str(os.getpid()))
        signal.sigwait([signal.SIGUSR1])
        time.sleep(0.3)
        {write}
    """
    pod = start(program(source)).run()
    rank = int(pod.wrote("draft"))
    pod.agent.send_signal(signal.SIGSTOP)
    (pod.output / ".paddlecrew/owners/2.job.1").touch()
    (pod.output / "model").write_text("newer")
    os.kill(rank, signal.SIGUSR1)
    until(lambda: not is_alive(rank))
    pod.agent.send_signal(signal.SIGCONT)
    assert (pod.output / "model").read_text() == "newer"
