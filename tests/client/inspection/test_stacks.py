import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlecrew.cli.display.stacks import paragraphs
from paddlecrew.client.inspection import stacks as module
from paddlecrew.client.inspection.remote.ranks import processes_of
from paddlecrew.client.inspection.stacks import Frame, group, take_stacks, threads_in
from paddlecrew.errors import BrokenStreamError
from tests.agent.harness import is_alive, program, shell, until
from tests.agent.process.test_standbys import Job
from tests.client.inspection.conftest import jobs_with, pod_of

PRELUDE = """
import ctypes, subprocess, threading
def ready():
    (out / f"ready-{rank}").write_text(str(os.getpid()))
def rest():
    ready(); time.sleep(600)
class Layer:
    def __call__(self):
        return sum(each for each in range(3))
def compute():
    ready()
    while True:
        Layer()()
def spin_in_native_code():
    lock, libc = ctypes.c_int(), ctypes.CDLL(None)
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    ready(); libc.pthread_spin_lock(ctypes.byref(lock)); libc.pthread_spin_lock(ctypes.byref(lock))
def poll_once():
    # Unlike Python, native code may not try again after a signal.
    ready(); ctypes.CDLL(None).poll(None, 0, -1)
    sys.exit("disturbed")
def wait_with_the_gil():
    reader, writer = os.pipe()
    read = ctypes.PyDLL(None).read
    ready(); read(reader, ctypes.create_string_buffer(1), 1)
def with_the_probe():
    from paddlecrew_probe.patching import counters
    from paddlecrew_probe.training import stack_sampler
    counters.share(); stack_sampler.watch_this_thread()
def as_under_an_older_agent():
    signal.signal(60, signal.SIG_DFL)
"""


@pytest.fixture
def run(start):
    def run(*ranks):
        pod = start(program(f"{PRELUDE}exec({ranks!r}[rank])"), processes=len(ranks)).run()
        pod.pids = [int(pod.wrote(f"ready-{rank}")) for rank in range(len(ranks))]
        return pod

    return run


def places(stacks):
    """The functions of each rank's own main thread."""
    own = [each for each in stacks.groups if each.main_thread and not each.child]
    return {rank: [frame.function for frame in each.frames] for each in own for rank in each.ranks}


def reasons(stacks):
    return {rank: each.reason for each in stacks.missing for rank in each.ranks}


def test_each_rank_gives_its_stack_or_the_reason_and_goes_on(run, client_of, tmp_path):
    answers = {
        "rest()": "rest",
        "spin_in_native_code()": "spin_in_native_code",
        "with_the_probe(); poll_once()": "poll_once",
        "as_under_an_older_agent(); rest()": "rest",
    }
    silent = {
        "as_under_an_older_agent(); compute()": "is busy",
        "ready(); os.kill(os.getpid(), signal.SIGSTOP)": "is frozen",
        "ready(); os.execvp('sleep', ['sleep', '600'])": "only sleep",
        "import faulthandler; faulthandler.unregister(61); as_under_an_older_agent(); rest()": "runs no Python",
    }
    pod = run(*answers, *silent, "ready()")
    pod.ended(8)
    until(lambda: "stopped" in Path(f"/proc/{pod.pids[5]}/status").read_text())
    stacks = client_of(9).stacks("job")
    assert [functions[-1] for _, functions in sorted(places(stacks).items())] == [*answers.values()]
    for (_, reason), words in zip(sorted(reasons(stacks).items()), [*silent.values(), "has no process"], strict=True):
        assert words in reason
    assert all(map(is_alive, pod.pids[:8]))
    assert [file.read_bytes() for file in tmp_path.glob("scratch/*.stack")] == [b""] * 9
    assert not list(tmp_path.glob("scratch/*.requests/*"))


def test_a_busy_rank_is_never_given_the_signal_that_could_crash_it(run, client_of):
    pod = run("signal.signal(61, lambda *_: (out / 'risked').touch()); compute()")
    with ThreadPoolExecutor() as pool:
        for stacks in pool.map(client_of().stacks, ["job"] * 3):
            assert "compute" in places(stacks)["trainer-0"]
    assert not (pod.output / "risked").exists()


def test_force_asks_a_rank_that_cannot_be_shown_to_be_safe(run, client_of):
    run("as_under_an_older_agent(); spin_in_native_code()")
    assert places(client_of().stacks("job", force=True))["trainer-0"][-1] == "spin_in_native_code"


def test_the_agents_own_stack_after_a_stall_is_of_that_moment_alone(run, client_of):
    pod = run("as_under_an_older_agent(); ready(); wait_for('go'); rank = 'again'; rest()")
    assert "trainer-0" in places(client_of().stacks("job"))
    (pod.output / "go").touch()
    pod.wrote("ready-again")
    pod.order("stop", stacks=True, hurry=True)
    stack = pod.ended()["stack"]
    assert stack.count("most recent call first") == 1 and "wait_for" not in stack


def test_the_probe_is_asked_anew_each_time_and_still_answers_the_agent(run, client_of):
    pod = run("with_the_probe(); report(step=30); ready(); wait_for('go'); rank = 'again'; poll_once()")
    client = client_of()
    assert "wait_for" in places(client.stacks("job"))["trainer-0"]
    pod.order("hold", stacks=True)
    until(lambda: '"stacks"' in next(pod.folder.glob("scratch/*.facts/events.jsonl")).read_text())
    (pod.output / "go").touch()
    pod.wrote("ready-again")
    assert "poll_once" in places(client.stacks("job"))["trainer-0"]
    until(lambda: "poll_once" in next(pod.folder.glob("scratch/*.facts/events.jsonl")).read_text())
    assert is_alive(pod.pids[0])


def test_a_probe_that_can_no_longer_run_is_not_taken_at_its_last_word(run, client_of):
    pod = run("with_the_probe(); report(step=30); ready(); wait_for('go'); rank = 'again'; wait_with_the_gil()")
    pod.order("hold", stacks=True)
    until(lambda: "wait_for" in next(pod.folder.glob("scratch/*.facts/events.jsonl")).read_text())
    (pod.output / "go").touch()
    pod.wrote("ready-again")
    assert places(client_of().stacks("job"))["trainer-0"][-1] == "wait_with_the_gil"


def test_children_and_other_threads_are_told_from_the_rank_behind_its_shell(start, client_of):
    source = f"""{PRELUDE}
for rank in (1, 2):
    os.fork() or rest()
rank = 0
threading.Thread(target=rest).start()
def 等待(): time.sleep(600)
等待()
"""
    pod = start([*shell('"$@"; true'), "sh", *program(source)]).run()
    for number in range(3):
        pod.wrote(f"ready-{number}")

    def seen():
        groups = client_of().stacks("job").groups
        return [(each.frames[-1].function, len(each.ranks), each.child, each.main_thread) for each in groups]

    until(lambda: seen() == [("等待", 1, False, True), ("rest", 2, True, True), ("rest", 1, False, False)], 60)


def test_a_main_thread_that_python_leaves_out_is_not_shown_as_empty(run, client_of):
    run("[threading.Thread(target=time.sleep, args=[600]).start() for _ in range(100)]; rest()")
    stacks = client_of().stacks("job")
    assert not places(stacks) and "over 100 threads" in reasons(stacks)["trainer-0"]
    assert [len(each.ranks) for each in stacks.groups] == [100]


def test_a_standby_is_no_rank_until_it_has_become_one(start, client_of, tmp_path):
    job = Job(start, tmp_path)
    job.install("value = 1")
    job.write()
    job.run()
    standby = job.await_standby()
    for attempt in (0, 1):
        stacks = client_of().stacks("job")
        assert [(each.ranks, each.frames[0].file[-8:]) for each in stacks.groups] == [(["trainer-0"], "train.py")]
        assert not stacks.missing
        if not attempt:
            job.pod.run(1).wrote("seen-1")
    assert is_alive(standby) and b"true" in (job.pod.output / "seen-1").read_bytes()


def test_an_older_agents_standby_is_a_rank_once_its_input_is_closed(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLECREW_AGENT_SCRATCH", str(tmp_path))
    variables = {"PADDLECREW_STACK": str(tmp_path / "0.stack"), "PADDLECREW_STANDBY": "1", "PATH": os.defpath}
    with subprocess.Popen(["sleep", "600"], env=variables, stdin=subprocess.PIPE, start_new_session=True) as standby:
        try:
            until(lambda: Path(f"/proc/{standby.pid}/environ").read_bytes())
            assert processes_of(0) == []
            standby.stdin.close()
            assert [each.pid for each in processes_of(0)] == [standby.pid]
        finally:
            standby.kill()


def dump(*threads):
    return "\n".join(
        "Thread 0x1 (most recent call first):\n" + "".join(f'  File "{f}", line {n} in {g}\n' for f, n, g in frames)
        for frames in threads
    )


def test_pods_that_do_not_answer_are_named_and_keep_no_other_from_being_asked(monkeypatch):
    lost = [{"type": "ContainersReady", "status": "True"}, {"type": "Ready", "status": "False"}]
    pods = [pod_of("trainer", 0), pod_of("trainer", 1, conditions=lost), pod_of("trainer", 2, phase="Failed")]
    pods += [pod_of("trainer", index) for index in range(4, 512)]
    last_was_asked = threading.Event()

    def session(connection, pod, program, timeout):
        if pod is pods[0]:
            assert last_was_asked.wait(120)
            raise BrokenStreamError("timed out\x1b[2J")
        if pod is pods[-1]:
            last_was_asked.set()
        ranks = [[{"child": False, "stack": dump([("train.py", 9, "step"), ("train.py", 20, "<module>")])}]] * 8
        if pod is pods[100]:
            ranks[3] = [{"child": False, "stack": dump([("a.py", 1, "feed")], [("\x1b[2J.py", "???", "load")])}]
        return SimpleNamespace(send=lambda **_: None, receive=lambda: {"ranks": ranks}, close=lambda: None)

    monkeypatch.setattr(module, "Session", session)
    jobs = jobs_with(pods, "0-511", trainer={"replicas": 512, "processes": 8})
    assert "\n".join(paragraphs(take_stacks(jobs, "job", None, None, False, 1), False)).splitlines() == [
        "trainer 32-810,812-4095 (4063 ranks):",
        '  File "train.py", line 20, in <module>',
        '  File "train.py", line 9, in step',
        "trainer 811:",
        '  File "\\x1b[2J.py", line ?, in load',
        "--threads shows 1 more thread.",
        "No stack from:",
        "  trainer 0-7: is in the pod trainer-0-a0 on node node-0, which gave no answer: timed out\\x1b[2J",
        "  trainer 8-15: is on node node-1, which does not answer",
        "  trainer 16-23: was in the pod trainer-2-a0 on node node-2, which has ended",
        "  trainer 24-31: has no pod",
    ]


NAMES = st.text(st.characters(exclude_characters='\\"', exclude_categories=["Cc", "Cs"]), min_size=1, max_size=9)


@given(st.lists(st.lists(st.builds(Frame, NAMES, st.integers(0), NAMES), max_size=3), min_size=1, max_size=3))
def test_a_dump_is_read_back_whether_or_not_its_names_are_escaped(threads):
    ours = Frame("/scratch/site/paddlecrew_probe/patching.py", 1, "wrapper")
    text = dump(*([ours, *reversed(frames)] for frames in threads))
    assert threads_in(text) == threads_in(text.encode("ascii", "backslashreplace").decode()) == [*map(tuple, threads)]


@given(st.text())
def test_whatever_a_rank_has_written_it_is_named_once(text):
    groups, missing = group({"trainer-0": [{"child": False, "stack": text}]})
    assert [each.ranks for each in [*(each for each in groups if each.main_thread), *missing]] == [["trainer-0"]]
