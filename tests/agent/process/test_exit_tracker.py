"""A rank's verdict, however its script starts the worker and whatever becomes of that."""

import json
import os
import signal
import socket
import sys
import threading
import time

import pytest

from paddlecrew.agent.checkpoints.rank_saves import RankSaves
from paddlecrew.agent.metrics.progress import ProgressFile
from paddlecrew.agent.probe.channel import JobInfo
from paddlecrew.agent.process import background
from paddlecrew.agent.process.background import BackgroundProcesses, grace_seconds
from paddlecrew.agent.process.exit_tracker import ExitTracker
from paddlecrew.agent.process.monitor import RankMonitor
from paddlecrew.agent.process.procfs import Process
from tests.agent.harness import until

TRAINS = """
import os, sys, time
with open(os.environ["PADDLECREW_PROGRESS"], "a") as file:
    print('{"step": 3, "steps": 100}', file=file)
"""
ENDS = {
    "well": "open(os.environ['OUTPUT_DIR'] + '/model-' + os.environ['RANK_ID'], 'w')",
    "an exception": "raise RuntimeError('boom')",
    "exit 3": "raise SystemExit(3)",
    "SIGSEGV": "os.kill(os.getpid(), 11)",
    "SIGKILL": "os.kill(os.getpid(), 9)",
    "a hang": "time.sleep(600)",
}
STARTS = {
    "plain": "python train.py",
    "followed by more": "python train.py; echo done",
    "exec": "exec python train.py",
    "a pipe": "python train.py 2>&1 | tee $LOG_DIR/own.log",
    "wait": "python train.py & wait",
    "wait for its pid": "python train.py & wait $!",
    "wait -n": "python train.py & wait -n",
    "nohup": "nohup python train.py > $LOG_DIR/own.log 2>&1 &",
    "setsid": "setsid python train.py > /dev/null 2>&1 &",
    "a subshell in the background": "(python train.py; echo done) &",
    "one for each device": "for n in 0 1; do DEVICE=$n python train.py > $LOG_DIR/device-$n.log 2>&1 & done",
    "xargs -P": "seq 2 | xargs -P 2 -n 1 python train.py || true",
    "make": "make -i -f Makefile",
    "a Python parent": "python -c \"import subprocess; subprocess.run(['python', 'train.py'])\"",
    "multiprocessing": "python pool.py",
    "a retry loop": "for try in 1 2; do python train.py && break; done",
}
MONITOR = "while python -c 'import time; print(time.time())' >> $LOG_DIR/gpu.log; do sleep 0.3; done"
# In a subshell, or a bare `wait` would never return.
SIDE_PROCESSES = f"({MONITOR} & sleep 600 &)\n"
POOL = """
import multiprocessing, runpy
multiprocessing.Process(target=runpy.run_path, args=["train.py"]).start()
"""


@pytest.fixture
def run(start, tmp_path):
    def run(script, processes=1, env=(), **programs):
        code = tmp_path / "data"
        (code / "bin").mkdir(parents=True)
        (code / "bin/python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        (code / "bin/python").chmod(0o755)
        (code / "Makefile").write_text("all:\n\tpython train.py\n")
        (code / "job.sh").write_text(f"PATH=$PWD/bin:$PATH\n{script}\n")
        for name, source in {"pool": POOL, **programs}.items():
            (code / f"{name}.py").write_text(source)
        env = {"PADDLECREW_IDLE_SECONDS": "1", **dict(env)}
        return start(["bash", "job.sh"], working_dir=".", processes=processes, env=env).run()

    return run


def verdict(pod, local=0):
    return pod.rank("succeeded", "idle", "failed", local=local)


def warnings(rank):
    return {warning["reason"]: warning["message"] for warning in rank["warnings"]}


@pytest.mark.parametrize("beside", ["", SIDE_PROCESSES], ids=["alone", "with side processes"])
@pytest.mark.parametrize("way", STARTS)
def test_every_way_to_start_a_worker_gives_the_right_verdict_for_every_way_to_end(run, way, beside):
    """Each rank of the pod ends in another way."""
    ends = "".join(f"if os.environ['RANK_ID'] == '{rank}': {end}\n" for rank, end in enumerate(ENDS.values()))
    pod = run(beside + STARTS[way], processes=len(ENDS), train=TRAINS + ends)
    well, raised, exited, crashed, killed = (verdict(pod, local) for local in range(5))
    assert (well["state"], (pod.output / "model-0").exists()) == ("idle" if beside else "succeeded", True)
    assert list(warnings(well)) == ["HelpersStopped"] * bool(beside)
    assert [rank["state"] for rank in (raised, exited, crashed, killed)] == ["failed"] * 4
    assert "RuntimeError: boom" in raised["log_tail"] and (raised["exit_code"], exited["exit_code"]) == (1, 3)
    # Only a parent learns which signal it was.
    assert crashed["exit_code"] in (None, 128 + signal.SIGSEGV) and killed["exit_code"] in (None, 128 + signal.SIGKILL)

    # The one that hangs has outlasted the others' grace period, and is left to the detection of stalls.
    assert pod.report["ranks"][5]["state"] == "running"
    pod.order("stop", stacks=True)
    assert pod.rank("stopped", local=5)["progress"]["step"] == 3


def test_a_retry_loop_that_ends_well_succeeds_and_says_what_it_passed_over(run):
    once = "if not os.path.exists('tried'): open('tried', 'w'); os.kill(os.getpid(), 9)"
    rank = verdict(run("until python train.py; do :; done", train=TRAINS + once))
    assert (rank["state"], warnings(rank)) == (
        "succeeded",
        {"ErrorIgnored": "went on although train.py was killed or crashed"},
    )


def test_a_crash_is_made_good_even_if_it_is_found_after_the_retry_has_ended(tmp_path):
    programs, (first, second) = ExitTracker(tmp_path), (2**22 + 1, 2**22 + 2)
    for pid, at, kind in ((first, 1, "process"), (second, 2, "process"), (second, 2, "ending")):
        event = {"name": "train.py", "parent": 1, "pooled": False, "role": "trains", "code": 0}
        programs.take(dict(event, pid=pid, kind=kind, started=at, at=at))
    programs.collect_exits([], 1, False, 3)
    programs.collect_exits(programs.find_exited(4), 1, False, 4)
    assert (programs.first_failure(), programs.ignored_failure().pid) == (None, first)


def test_a_worker_that_starts_and_reports_while_the_agent_is_looking_has_trained(tmp_path):
    class Overtaken(ProgressFile):
        def poll(self, *arguments):
            event = {"kind": "process", "role": "reports", "name": "train.py", "pid": os.getpid(), "parent": 1}
            (tmp_path / "events.jsonl").write_text(json.dumps(dict(event, pooled=False, started=0, at=0)) + "\n")
            (tmp_path / "progress").write_text('{"step": 1}\n')
            super().poll(*arguments)

    job = JobInfo("trainer-0", "run", "lineage", True, True, "", "", *[str(tmp_path)] * 3, "paddle", 1, False, 0)
    monitor = RankMonitor(tmp_path, RankSaves(job, None, lambda: None), Overtaken(tmp_path / "progress"), False, set())
    monitor.poll(os.getpid(), final=False, now=1)
    assert monitor.exits.has_trained


def test_a_sibling_that_ends_well_does_not_make_good_a_crash(run):
    source = "sys.argv[1:] or open('up', 'w')\nwhile not os.path.exists([*sys.argv, 'down'][1]): time.sleep(0.02)\n"
    script = "(python train.py up; touch down) & python train.py; wait"
    rank = verdict(run(script, train=TRAINS + source + "assert not sys.argv[1:]"))
    assert (rank["state"], rank["leftover"]) == ("failed", "train.py")


REPORTS_AN_ERROR = """
import os
print('{"error": {"reason": "NoData", "retry": false}}', file=open(os.environ["PADDLECREW_PROGRESS"], "a"), flush=True)
raise SystemExit(2)
"""


@pytest.mark.parametrize(
    ("export", "words"),
    [("raise KeyError('x')", "raised KeyError: 'x'"), ("import mindspore; exit(4)", "ended with exit code 4")],
)
def test_a_bad_end_after_the_training_is_a_warning(run, export, words):
    rank = verdict(run("python train.py; python export.py || true", train=TRAINS, export=export, mindspore=""))
    assert (rank["state"], warnings(rank)) == ("succeeded", {"ErrorIgnored": f"went on although export.py {words}"})


@pytest.mark.parametrize("source", ["import mindspore, os; os._exit(2)", REPORTS_AN_ERROR])
def test_with_nothing_trained_a_bad_end_of_a_framework_or_a_reporter_fails(run, source):
    rank = verdict(run("python train.py | cat", train=source, mindspore=""))
    assert (rank["state"], rank["exit_code"], rank["leftover"]) == ("failed", 2, "train.py")


def test_a_hidden_crash_is_the_cause_when_the_rank_is_stopped_for_its_peers(run):
    script = "python train.py 2> /dev/null; echo > $OUTPUT_DIR/crashed; sleep 600"
    pod = run(script, env={"PADDLECREW_IDLE_SECONDS": "600"}, train=TRAINS + "1 / 0")
    pod.wrote("crashed")
    pod.order("stop")
    assert pod.rank("failed")["log_tail"].endswith("ZeroDivisionError: division by zero\n")


def test_a_script_that_neither_ends_nor_tries_again_after_a_crash_has_failed(run):
    rank = verdict(run("python train.py & while echo 37C; do sleep 0.2; done & wait", train=TRAINS + "1 / 0"))
    assert (rank["state"], rank["leftover"], rank["exit_code"]) == ("failed", "train.py", 1)


HELPER = "import signal, sys, time\n{}\nopen('up', 'w')\ntime.sleep(600)"
POOL_LEFT = """
import multiprocessing, os, time
def load(_): time.sleep(0.05); return b"x" * 200000
batches = multiprocessing.Pool(2).imap(load, range(1000)); next(batches); os._exit(0)
"""


@pytest.mark.parametrize(
    ("helper", "end"),
    [
        (HELPER.format(""), "kill -9 $!"),
        (HELPER.format("signal.signal(15, lambda *_: (time.sleep(0.1), sys.exit('stopped')))"), "kill $!"),
        ("open('up', 'w')\n" + POOL_LEFT, "wait"),
    ],
    ids=["killed", "exits 1", "a pool that is left"],
)
def test_how_a_helper_dies_fails_nothing(run, helper, end):
    rank = verdict(run(f"python helper.py & until [ -e up ]; do sleep 0.02; done; {end}", helper=helper))
    assert rank["state"] in ("succeeded", "idle")


def test_a_process_that_replaces_itself_has_not_died(run):
    rank = verdict(run("python train.py | cat", train=TRAINS + "os.execvp('true', ['true'])"))
    assert (rank["state"], rank["warnings"]) == ("succeeded", [])


FOLDS = f"""
import multiprocessing, sys, time
def fold(number):
    exec({TRAINS!r})
    time.sleep(0.5)
    assert number != int(sys.argv[1]), "bad fold"
with multiprocessing.Pool(2) as pool:
    pool.map(fold, range(2))
"""


@pytest.mark.parametrize(("bad_fold", "state"), [(9, "succeeded"), (1, "failed")])
def test_the_owner_of_a_pool_answers_for_what_its_workers_trained(run, bad_fold, state):
    rank = verdict(run(f"python folds.py {bad_fold} | cat", folds="import mindspore\n" + FOLDS, mindspore=""))
    assert (rank["state"], "bad fold" in rank["log_tail"]) == (state, state == "failed")


@pytest.mark.parametrize(
    "parent",
    [
        "import multiprocessing as m; m.Process(target=exec, args=['import mindspore; 1 / 0']).start()",
        "import mindspore, os; os.system('python -c \"import mindspore, os; os.abort()\"')",
    ],
)
def test_a_child_that_dies_before_any_training_fails_although_its_parent_ends_well(run, parent):
    assert verdict(run("python parent.py", parent=parent, mindspore=""))["state"] == "failed"


def test_one_of_several_workers_that_fails_before_its_first_step_fails_the_rank(run):
    source = "import mindspore, sys, time\ntime.sleep(1)\nassert sys.argv[1] == '0', 'no memory'\n" + TRAINS
    rank = verdict(run("for n in 0 1; do python train.py $n > log.$n 2>&1 & done", train=source, mindspore=""))
    assert rank["state"] == "failed" and "no memory" in rank["log_tail"]


@pytest.mark.parametrize("use", ["open(path).read()", "print('{\"val_acc\": 0.9}', file=open(path, 'a'), flush=True)"])
def test_a_helper_that_reads_or_adds_to_the_progress_is_not_the_trainer(run, use):
    helper = (
        f"import os, time\npath = os.environ['PADDLECREW_PROGRESS']\nwhile 1: {use}; open('up', 'w'); time.sleep(0.2)"
    )
    script = "python helper.py & until [ -e up ]; do sleep 0.02; done; python train.py; kill $!; wait"
    assert verdict(run(script, helper=helper, train=TRAINS))["state"] == "succeeded"


WORKS = "import time\nuntil = time.time() + 4\nwhile time.time() < until: pass\nopen('done', 'w')"


@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("python work.py &", "print('epoch 1 loss: 0.5', flush=True)\n"),
        ("python -E work.py &", TRAINS),
        ("(python train.py; python work.py; true) &", ""),
    ],
    ids=["it only prints", "it has no probe", "it is the next stage"],
)
def test_work_that_may_be_training_is_waited_for(run, script, source):
    pod = run(script, work=source + WORKS, train=TRAINS)
    assert verdict(pod)["state"] == "succeeded" and (pod.folder / "data/done").exists()


def test_a_background_trainer_without_a_probe_fails_by_its_exit_code(run):
    rank = verdict(run("python -E train.py &", train="import time; time.sleep(0.5)" + TRAINS + "sys.exit(3)"))
    assert (rank["state"], rank["exit_code"]) == ("failed", 3)


@pytest.mark.parametrize(
    ("script", "end", "cause"),
    [
        ("python train.py 2>&1 | cat; python other.py", "1 / 0", "ZeroDivisionError: division by zero\n"),
        ("python other.py 2> /dev/null; python train.py", "print('bad batch'); sys.exit(3)", "bad batch"),
    ],
)
def test_the_cause_is_the_training_s_own_and_not_an_error_before_or_after_it(run, script, end, cause):
    rank = verdict(run(script, train=TRAINS + end, other="import mindspore, apex", mindspore=""))
    assert rank["log_tail"].strip().endswith(cause.strip())


CAUGHT_EXIT = "exec('try: sys.exit(2)\\nexcept SystemExit: pass')"


def test_a_main_thread_that_has_failed_ends_its_process_although_a_thread_lives_on(run):
    ends = ["raise RuntimeError('boom')", "sys.exit(7)", "exit(7)", CAUGHT_EXIT]
    source = "import os, sys, threading\npause = 12 if os.environ['RANK_ID'] == '3' else None\n"
    source += "threading.Thread(target=threading.Event().wait, args=[pause]).start()\n"
    source += "".join(f"if os.environ['RANK_ID'] == '{rank}': {end}\n" for rank, end in enumerate(ends))
    pod = run("exec python train.py", processes=4, train=source)
    raised, exited, quitted, recovered = (verdict(pod, local) for local in range(4))
    assert (raised["state"], raised["exit_code"], raised["signal"]) == ("failed", 1, 0) and "boom" in raised["log_tail"]
    assert [(rank["state"], rank["exit_code"]) for rank in (exited, quitted)] == [("failed", 7)] * 2
    assert recovered["state"] == "succeeded"


def test_exit_is_still_a_plain_function(run):
    source = "import os, pickle, sys\nclass App: quit = sys.exit\n"
    source += "assert pickle.loads(pickle.dumps([sys.exit, os._exit])) == [sys.exit, os._exit]\nApp().quit(0)"
    assert verdict(run("python train.py", train=source))["state"] == "succeeded"


READS = """
import time
for _ in range(40):
    open("/dev/zero", "rb", 0).read(100_000), time.sleep(0.1)
open("done", "w")
"""
UPLOADS = """
import os, socket, time
with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as connection:
    for _ in range(40):
        connection.sendall(bytes(100_000)), time.sleep(0.1)
open("done", "w")
"""


def test_before_any_training_a_process_that_only_reads_is_waited_for(run):
    pod = run("nohup python load.py > /dev/null 2>&1 &", load=READS)
    assert verdict(pod)["state"] == "succeeded" and (pod.folder / "data/done").exists()


def test_after_the_training_an_upload_gets_to_finish(run):
    def receive():
        with server.accept()[0] as connection:
            while connection.recv(2**20):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=receive, daemon=True).start()
        env = {"PORT": str(server.getsockname()[1])}
        pod = run("python train.py; python upload.py &", env=env, train=TRAINS, upload=UPLOADS)
        assert verdict(pod)["state"] == "succeeded" and (pod.folder / "data/done").exists()


@pytest.mark.parametrize(
    ("has_trained", "each_second", "idle_from"),
    [
        (True, {"cpu": 1, "read": 10**7}, 61),
        (True, {"written": 10**7}, None),
        (True, {"written": 100}, 61),
        (False, {}, 61),
        (False, {"cpu": 0.1}, None),
        (False, {"read": 10**7}, None),
        (False, {"written": 100}, 601),
    ],
)
def test_how_long_background_processes_are_waited_for(monkeypatch, has_trained, each_second, idle_from):
    monkeypatch.setattr(background, "bytes_read", lambda _: now * each_second.get("read", 0))
    monkeypatch.setattr(background, "bytes_written", lambda _: now * each_second.get("written", 0))
    watched = BackgroundProcesses(60, now=0)
    for now in range(1000):
        if watched.are_idle([Process(0, 0, 0, now * each_second.get("cpu", 0))], [] if has_trained else [0], now):
            break
    assert now == (idle_from or 999)


@pytest.mark.parametrize(("text", "seconds"), [("nan", 60), ("-1", 60), ("soon", 60), ("inf", float("inf")), ("0", 0)])
def test_any_grace_period_is_a_number_of_seconds(text, seconds):
    assert grace_seconds({"PADDLECREW_IDLE_SECONDS": text}) == seconds
    assert not BackgroundProcesses(seconds, now=0).are_idle([Process(0, 0, 0, 0)], [], 0)


def test_scoring_after_the_training_is_a_weak_sign_of_work_and_a_spinning_trainer_is_none(run):
    spin = "while not os.path.exists('go'): pass"
    pod = run("python train.py; python score.py", train=TRAINS + spin, score="while True: pass")
    until(lambda: time.monotonic() - pod.report["ranks"][0]["active_at"] > 2 and pod.report["ranks"][0]["progress"])
    assert pod.report["ranks"][0]["busy_at"] <= pod.report["ranks"][0]["active_at"]
    (pod.folder / "data/go").touch()
    until(lambda: pod.report["ranks"][0]["busy_at"] > pod.report["ranks"][0]["active_at"] + 2)
