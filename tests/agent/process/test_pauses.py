"""What holds a rank in a pause, as a real agent and probe see it."""

import textwrap

from paddlecrew.agent.process.pauses import Pauses
from tests.agent.harness import program, until

PRELUDE = """
import concurrent.futures, ctypes, logging, multiprocessing, queue, select, socket, subprocess, threading
from paddlecrew_probe.patching import counters
from paddlecrew_probe.training import stack_sampler
counters.share()
stack_sampler.watch_this_thread()
lock, pool, (line, far_end) = threading.Lock(), concurrent.futures.ThreadPoolExecutor(), socket.socketpair()
lock.acquire()
def beside(work):
    threading.Thread(target=work, daemon=True).start()
def take_the_lock():
    with lock:
        pass
def wait_in_native_code():
    semaphore, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.sem_init(semaphore, 0, 0)
    libc.sem_wait(semaphore)
def poll_once():
    # Unlike Python, native code may not try again after a signal.
    ctypes.CDLL(None).poll(None, 0, -1)
    sys.exit("disturbed")
exec(compile("def load(): line.recv(1)", "/site-packages/paddle/io/dataloader/dataloader_iter.py", "exec"))
with open(os.environ["PADDLECREW_PROGRESS"], "a") as file:
    print('{"step": 30}', file=file)
"""
PAUSES = {
    "os.kill(os.getpid(), signal.SIGSTOP)": "frozen",
    "take_the_lock()": "deadlocked",
    "lock.acquire()": "deadlocked",
    "pool.submit(int).result(); beside(take_the_lock); queue.Queue().get()": "deadlocked",
    "time.sleep(10**6)": "deadlocked",
    "beside(load); lock.acquire()": "deadlocked",
    "beside(lambda: load()); lock.acquire()": None,
    "time.sleep(900)": None,
    "lock.acquire(timeout=900)": None,
    "signal.alarm(900); lock.acquire()": None,
    "subprocess.run(['sleep', '900'])": None,
    "line.recv(1)": None,
    "pool.submit(line.recv, 1).result()": None,
    "beside(lambda: line.recv(1)); lock.acquire()": None,
    "beside(wait_in_native_code); lock.acquire()": None,
    "threading.Timer(900, lock.release).start(); lock.acquire()": None,
    "shared = multiprocessing.Lock(); shared.acquire(); shared.acquire()": None,
    "os.mkfifo(out / 'slow'); open(out / 'slow', 'w')": None,
    "wait_in_native_code()": None,
    "poll_once()": None,
}


def test_only_a_rank_that_nothing_can_wake_is_stuck_and_looking_disturbs_none(start):
    source = "".join(f"if rank == {rank}:\n{textwrap.indent(pause, '    ')}\n" for rank, pause in enumerate(PAUSES))
    pod = start(program(PRELUDE + source), processes=len(PAUSES)).run()
    until(lambda: all(rank["longest_pause"] is not None for rank in pod.report["ranks"]))
    pod.order("hold", stacks=True)
    until(lambda: all(rank["stack"] for rank in pod.report["ranks"][1:]))
    until(lambda: all(rank["standstill"] for rank in pod.report["ranks"][:6]))
    ranks = pod.report["ranks"]
    assert {pause: ranks[rank]["standstill"] for rank, pause in enumerate(PAUSES)} == PAUSES
    assert {(rank["state"], len(rank["warnings"])) for rank in ranks} == {("running", 0)}
    assert ranks[0]["stack"] == "" and "in take_the_lock" in ranks[1]["stack"]
    assert "in take_the_lock" in pod.wrote("logs/trainer-1/stack-0.txt")

    pod.order("hold")
    until(lambda: all(rank["stack"] is None and not rank["standstill"] for rank in pod.report["ranks"]))
    assert pod.stdout.count(b"the stacks of trainer-1:") == 1


def test_pauses_count_only_once_the_steps_are_steady_even_if_each_pass_counts_anew():
    pauses, longest = Pauses(), []
    for step, active_at in [(0, 5), (1, 300), (10, 400), (11, 401), (11, 401), (1, 450), (2, 451)]:
        pauses.measure(step, active_at)
        longest.append(pauses.longest)
    assert longest == [None, None, 0, 1, 1, 49, 49]
