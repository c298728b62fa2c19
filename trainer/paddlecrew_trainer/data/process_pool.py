"""Work spread over forked processes, with results in order and few tasks in memory.

Each process has a pipe of its own. The standard pools share one, and hang if a process is killed while it writes.
"""

import contextlib
import itertools
import math
import multiprocessing
import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits
from typing_extensions import Self

T = TypeVar("T")
R = TypeVar("R")

AHEAD = 3
"""Results that each process may have ready."""


def usable_cores() -> int:
    """A container sees all of its node's cores, whatever its limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # With no limit, the file has the word "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


class ProcessPool(Generic[T, R]):
    def __init__(self, work: Callable[[T], R], count: int, died: Exception) -> None:
        """Forks, so it must come before this process opens connections or locks that should end with it.

        With a `count` of 0 this process does the work. `died` is raised if another one is killed.
        """
        self._work = work
        self._workers = [_Worker(work, died) for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()

    def map(self, tasks: Iterable[T]) -> Iterator[R]:
        if not self._workers:
            yield from map(self._work, tasks)
            return
        waiting: deque[Future[R]] = deque()
        for worker, task in zip(itertools.cycle(self._workers), tasks):
            waiting.append(worker.thread.submit(worker.call, task))
            if len(waiting) > AHEAD * len(self._workers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class _Worker:
    def __init__(self, work: Callable[[Any], Any], died: Exception) -> None:
        self._died = died
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(work, theirs))
        self._process.start()
        theirs.close()
        self.thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._process.kill()
        self.thread.shutdown(cancel_futures=True)
        self._process.join()
        self._pipe.close()

    def call(self, task: object) -> Any:
        try:
            self._pipe.send(task)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise self._died from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _serve(self, work: Callable[[Any], Any], pipe: Connection) -> None:
        threadpool_limits(1)
        # A signal to a rank's process group must leave it the batches it needs until it has saved.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        self._pipe.close()
        with contextlib.suppress(EOFError, ConnectionError):  # The parent has gone.
            while True:
                task = pipe.recv()
                try:
                    answer = work(task)
                except Exception as error:
                    vars(error).setdefault("__notes__", []).append(traceback.format_exc())
                    answer = error
                pipe.send(answer)
