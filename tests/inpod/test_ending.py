import os
import signal

import pytest

from tests.inpod.harness import is_alive, program, shell, until

SAVES_ON_SIGTERM = """
    signal.signal(signal.SIGTERM, lambda *_: ((out / "saved").write_text("yes"), sys.exit(0)))
    (out / "pid").write_text(str(os.getpid()))
    time.sleep(600)
"""


@pytest.mark.parametrize(("script", "code"), [("echo last; exit 3", 3), ("echo last; kill -SEGV $$$$", 139)])
def test_a_failure_carries_its_exit_code_and_last_lines(start, script, code):
    rank = start(shell(script)).run().ended()
    assert (rank["state"], rank["exit_code"], rank["log_tail"]) == ("failed", code, "last\n")


def test_exit_0_after_a_stop_is_not_success(start):
    pod = start(program(SAVES_ON_SIGTERM)).run()
    pod.wrote("pid")
    pod.order("stop")
    until(lambda: pod.report["state"] == "halted")
    assert (pod.wrote("saved"), pod.ended()["state"]) == ("yes", "stopped")


def test_sigterm_is_passed_on_and_reported(start):
    pod = start(program(SAVES_ON_SIGTERM)).run()
    pod.wrote("pid")
    pod.agent.terminate()
    assert pod.agent.wait(20) == 143
    assert (pod.wrote("saved"), pod.report["state"], pod.ended()["state"]) == ("yes", "halted", "stopped")
    assert pod.report["leaving_at"]


def test_a_stop_ends_processes_that_ignore_sigterm_and_left_the_session(start):
    pod = start(
        shell("trap '' TERM; env -i setsid sleep 600 & echo $! > $OUTPUT_DIR/pid; wait"), stop_seconds=0.2
    ).run()
    pid = int(pod.wrote("pid"))
    pod.order("stop")
    until(lambda: pod.report["state"] == "halted")
    assert not is_alive(pid)


@pytest.mark.parametrize("detach", ["", "setsid", "nohup"])
@pytest.mark.parametrize(("code", "state"), [(0, "succeeded"), (5, "failed")])
def test_a_script_ends_as_the_workers_that_it_left_running_do(start, detach, code, state):
    worker = f"until [ -e $OUTPUT_DIR/go ]; do sleep 0.02; done; exit {code}"
    pod = start(shell(f"{detach} sh -c '{worker}' >/dev/null 2>&1 &")).run()
    until(lambda: b"waiting for the processes" in pod.stdout)
    assert pod.report["ranks"][0]["state"] == "running"
    (pod.output / "go").touch()
    assert (pod.ended()["state"], pod.ended()["exit_code"]) == (state, code)


def test_one_ranks_workers_do_not_hold_another(start):
    pod = start(shell("[ $RANK_ID = 1 ] || setsid sleep 600 &"), processes=2).run()
    assert pod.ended(1)["state"] == "succeeded"
    assert pod.report["ranks"][0]["state"] == "running"


def test_a_silent_worker_that_computes_is_not_taken_for_a_helper(start):
    source = """
        if os.fork() == 0:
            end = time.monotonic() + 2
            while time.monotonic() < end:
                pass
    """
    assert (
        start(program(source), env={"PADDLECREW_IDLE_SECONDS": "1"}).run().rank("idle", "succeeded")["exit_code"] == 0
    )


@pytest.mark.parametrize("helper", ["sleep 600", "while echo 37C; do sleep 0.2; done"])
def test_a_helper_goes_idle_and_ends_with_the_job(start, helper):
    pod = start(shell(f"({helper}) & echo $! > $OUTPUT_DIR/pid"), env={"PADDLECREW_IDLE_SECONDS": "0.3"}).run()
    pod.rank("idle")
    pod.order("exit", succeeded=True, result="the result")
    assert pod.agent.wait(20) == 0
    assert not is_alive(int(pod.wrote("pid")))
    assert pod.wrote("job.json") == "the result"


def test_a_helper_that_the_script_kills_is_no_failure(start):
    helper = "sh -c 'trap \"sleep 0.2; exit 143\" TERM; touch $OUTPUT_DIR/up; while :; do sleep 0.05; done'"
    pod = start(shell(f"{helper} & until [ -e $OUTPUT_DIR/up ]; do sleep 0.02; done; kill $!")).run()
    assert pod.ended()["state"] == "succeeded"


def test_the_pod_ends_with_its_failed_ranks_code(start):
    pod = start(shell("exit 7")).run()
    pod.ended()
    pod.order("exit")
    assert pod.agent.wait(20) == 7


def test_a_stall_collects_python_stacks_and_spares_other_programs(start):
    source = """
        def stuck_here():
            (out / "pid").write_text(str(os.getpid()))
            time.sleep(600)
        if rank:
            os.chdir(out)
            os.execvp("sh", ["sh", "-c", "trap 'echo term > how; exit' TERM; echo up > up; sleep 600 & wait"])
        stuck_here()
    """
    pod = start(program(source), processes=2).run()
    pod.wrote("pid"), pod.wrote("up")
    pod.order("stop", stacks=True)
    assert "in stuck_here" in pod.ended()["stack"]
    assert (pod.ended(1)["stack"], pod.wrote("how")) == ("", "term\n")


def test_a_frozen_rank_is_woken_to_be_stopped(start):
    pod = start(program(SAVES_ON_SIGTERM)).run()
    os.kill(int(pod.wrote("pid")), signal.SIGSTOP)
    pod.order("stop")
    assert pod.wrote("saved") == "yes"
