"""Work spread over processes, with results in order and few tasks in memory."""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TypeVar

from paddlecrew_trainer.errors import TrainerError

T = TypeVar("T")
R = TypeVar("R")

TASKS_AHEAD = 4
"""For each worker, so that one slow task does not leave the others idle."""


def usable_cores() -> int:
    """A container sees all of its node's cores, whatever its limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # With no limit, the file has the word "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def map_in_order(work: Callable[[T], R], tasks: Iterable[T], workers: int) -> Iterator[R]:
    if workers <= 1:
        yield from map(work, tasks)
        return
    # Forked, since importing numpy anew would cost each worker as much as half an hour of audio does.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_parent)
    waiting: deque[Future[R]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) > workers * TASKS_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool:
        raise TrainerError("WorkerLost", "a worker was killed, perhaps for memory; lower --num-workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
