import ctypes
import os
import signal
import socket
import struct
import sys

import pytest

from paddlecrew.agent import operator_client
from paddlecrew.agent.storage.health import VolumeWatch
from paddlecrew.protocol.messages import Pace, Report
from paddlecrew.protocol.settings import Identity
from tests.agent.harness import is_alive, program, shell, until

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
    assert pod.agent.wait() == 143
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


def test_one_ranks_workers_do_not_hold_another(start):
    pod = start(shell("[ $RANK_ID = 1 ] || setsid sleep 600 &"), processes=2).run()
    assert pod.ended(1)["state"] == "succeeded"
    assert pod.report["ranks"][0]["state"] == "running"


@pytest.mark.parametrize("helper", ["sleep 600", "while echo 37C; do sleep 0.2; done"])
def test_a_helper_goes_idle_and_ends_with_the_job(start, helper):
    pod = start(shell(f"({helper}) & echo $! > $OUTPUT_DIR/pid"), env={"PADDLECREW_IDLE_SECONDS": "0.3"}).run()
    pod.rank("idle")
    pod.order("exit", succeeded=True, result="the result")
    assert pod.agent.wait() == 0
    assert not is_alive(int(pod.wrote("pid")))
    assert pod.wrote("job.json") == "the result"


def test_a_helper_that_the_script_kills_is_no_failure(start):
    linger = "until [ -e $OUTPUT_DIR/go ]; do sleep 0.02; done"
    helper = f"sh -c 'trap \"{linger}; exit 143\" TERM; touch $OUTPUT_DIR/up; while :; do sleep 0.05; done'"
    pod = start(shell(f"{helper} & until [ -e $OUTPUT_DIR/up ]; do sleep 0.02; done; kill $!")).run()
    until(lambda: b"waiting for the processes" in pod.stdout)
    (pod.output / "go").touch()
    assert pod.ended()["state"] == "succeeded"


def test_the_pod_ends_with_its_failed_ranks_code(start):
    pod = start(shell("exit 7")).run()
    pod.ended()
    pod.order("exit")
    assert pod.agent.wait() == 7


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


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$0" "$@"; true'], ["sh", "-c", 'trap : TERM; "$0" "$@"; true']])
def test_a_rank_keeps_its_children_while_it_saves(start, wrapper):
    source = """
        import subprocess
        loader = subprocess.Popen(["sleep", "600"])
        def save(*_):
            time.sleep(0.4)
            (out / "saved").write_text(str(loader.poll()))
            sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        (out / "pid").write_text(str(loader.pid))
        time.sleep(600)
    """
    pod = start(wrapper + program(source), stop_seconds=600).run()
    loader = int(pod.wrote("pid"))
    pod.order("stop")
    until(lambda: pod.report["state"] == "halted")
    assert (pod.wrote("saved"), is_alive(loader)) == ("None", False)


def test_what_an_attempt_leaves_in_shared_memory_is_gone_before_the_next(start, tmp_path):
    (tmp_path / "shm").mkdir()
    (tmp_path / "shm/staged").touch()
    pod = start(shell(f"cd {tmp_path}/shm; ls; mkdir -p a/b; touch segment"), shared_memory=str(tmp_path / "shm"))
    pod.run().ended()
    pod.run(1).ended()
    assert pod.log() == b"staged\n\n--- attempt 1 ---\nstaged\n"


def test_an_agent_whose_main_thread_hangs_says_that_it_is_stuck(start, monkeypatch):
    monkeypatch.setattr(operator_client, "_HUNG_SECONDS", 0.3)
    pod = start(["true"])
    pod.agent.stdin.close()
    pod.agent.wait()
    pod.sequence = 0
    identity = Identity(f"http://127.0.0.1:{pod.server.server_port}", str(pod.folder / "token"), "", "", "0", "0", "0")
    operator_client.OperatorClient(identity, Report(), lambda _: None, VolumeWatch(["."]))
    until(lambda: pod.report and pod.report["state"] == "stuck")
    # A link never ends. Without its token it posts no more, to a port that may become another test's.
    (pod.folder / "token").unlink()


def test_a_link_gives_up_a_dead_node_long_before_its_poll_would_end(tmp_path, monkeypatch):
    monkeypatch.setattr(operator_client, "_DEAD_SECONDS", 2)
    (token := tmp_path / "token").touch()
    return_0 = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    drop_all, attach_filter = struct.pack("HP", 1, ctypes.addressof(return_0)), 26
    with socket.create_server(("127.0.0.1", 0)) as server:
        identity = Identity(f"http://127.0.0.1:{server.getsockname()[1]}", str(token), "", "", "0", "0", "0")
        operator_client.OperatorClient(identity, Report(), lambda _: None, VolumeWatch(["."]))
        with server.accept()[0] as dead:
            dead.setsockopt(socket.SOL_SOCKET, attach_filter, drop_all)
            server.settimeout(Pace.hold)
            try:
                second = server.accept()[0]
            finally:
                token.unlink()
            second.close()


@pytest.mark.parametrize(
    ("script", "logged"),
    [
        ("{} 2>&1 | tee log", True),
        ("{} | grep --line-buffered . | cat > log", True),
        ("{} | sort > log", True),
        ("exec > >(tee log) 2>&1; {}", True),
        ("exec {} > >(tee log)", True),
        ("{} | while read line; do echo $line >> log; done", True),
        ("mkfifo pipe; cat pipe > log & {} > pipe", True),
        ("yes | {} | tee log", True),
        ("python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' {} | tr -d '\\r' > log", True),
        ("trap 'kill 0' EXIT; {} | tee log", False),
        ("said=$({}); touch done", False),
        ('python3 -c \'import subprocess as s, sys; s.run(sys.argv[1:], stdout=s.PIPE); open("done", "w")\' {}', False),
    ],
)
def test_a_rank_can_print_and_save_whatever_reads_its_output(start, tmp_path, script, logged):
    (tmp_path / "train.py").write_text(
        program("""
        stop = []
        signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
        (out / "ready").write_text("yes")
        while not stop:
            time.sleep(0.01)
        time.sleep(0.4)
        print("saving", flush=True)
        (out / "saved").touch()
        """)[-1]
    )
    pod = start(["bash", "-c", f"cd {tmp_path}; " + script.format(f"{sys.executable} train.py")]).run()
    pod.wrote("ready")
    pod.order("stop")
    until(lambda: pod.report["state"] == "halted")
    assert (pod.output / "saved").exists()
    assert not (tmp_path / "done").exists()
    assert not logged or (tmp_path / "log").read_text() == "saving\n"


@pytest.mark.parametrize(
    ("script", "lost"),
    [
        ("echo > $OUTPUT_DIR/model", "model"),
        ("mkdir -p $OUTPUT_DIR/a/b; echo > $OUTPUT_DIR/a/b/.model; sleep 600", "a/b/.model"),
        ("echo > $OUTPUT_DIR/logs/model", "logs/model"),
        ("mkdir $OUTPUT_DIR/empty; echo > $LOG_DIR/curves", None),
    ],
)
def test_a_job_with_no_volume_ends_at_its_first_result(start, script, lost):
    rank = start(shell(script), loses_output=True).run().ended()
    assert rank["state"] == ("failed" if lost else "succeeded")
    if lost:
        assert (rank["diagnosis"]["reason"], rank["diagnosis"]["retry"]) == ("NoVolume", False)
        assert repr(lost) in rank["diagnosis"]["message"]


@pytest.mark.parametrize(
    ("there", "replaced"),
    [
        ('{"kind": "TrainingJob", "status": {"completionTime": "2026-01-01T00:00:00Z"}}', True),
        ('{"kind": "TrainingJob", "spec": {}}', False),
        ("[1, 2]", False),
    ],
)
def test_the_result_replaces_only_an_earlier_result(start, there, replaced):
    pod = start(["true"]).run()
    (pod.output / "job.json").write_text(there)
    pod.order("exit", succeeded=True, result="new")
    assert pod.agent.wait() == 0
    assert pod.wrote("job.json") == ("new" if replaced else there)
