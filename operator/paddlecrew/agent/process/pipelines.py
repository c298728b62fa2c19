"""The pipes between a rank's processes, which must outlast a stop: a program that cannot print cannot save."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from typing import Callable, Iterator

from paddlecrew.agent.logs.output import say

from .procfs import Process, open_files

# For a filter to pass on the rest of its input, and end by itself.
_DRAIN_SECONDS = 1


class Pipelines:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._needed_at: dict[int, float] = {}

    def filters(self, processes: list[Process], trains: Callable[[Process], bool]) -> set[int]:
        """Those that must be spared for now, such as tee. A parent is not, since it would go on with its script."""
        parents = {process.pid: process.parent for process in processes}
        writers: dict[str, set[int]] = {}
        for process in processes:
            for pipe, _ in open_files(process, stat.S_IWUSR, ["1", "2"]):
                writers.setdefault(pipe, set()).add(process.pid)
        now, read = time.monotonic(), set()
        for process in processes:
            for pipe, path in open_files(process, stat.S_IRUSR):
                read.add(pipe)
                others = writers.get(pipe, set()) - {process.pid}
                if not others or not _is_pipe(path):
                    continue
                self._hold(pipe, path)
                if not trains(process) and any(process.pid not in _ancestors(pid, parents) for pid in others):
                    self._needed_at[process.pid] = now
        for pipe in self._held.keys() - read:
            _drain(self._held[pipe])
        return {pid for pid, at in self._needed_at.items() if now - at < _DRAIN_SECONDS}

    def _hold(self, pipe: str, path: str) -> None:
        """So that a writer gets no SIGPIPE, whatever becomes of its reader."""
        if pipe not in self._held:
            with suppress(OSError):
                self._held[pipe] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def close(self) -> None:
        while self._held:
            _, descriptor = self._held.popitem()
            _drain(descriptor)
            os.close(descriptor)


def lends_terminal(process: Process, family: list[Process]) -> bool:
    """As script and unbuffer do. Its end would hang up on its child, and it ends by itself when that does."""

    def prints_to_terminal(each: Process) -> bool:
        return any(name.startswith("/dev/pts/") for name, _ in open_files(each, stat.S_IWUSR, ["1"]))

    return (
        any(prints_to_terminal(each) for each in family if each.parent == process.pid)
        and not prints_to_terminal(process)
        and any(name.endswith("/ptmx") for name, _ in open_files(process, stat.S_IRUSR))
    )


def _drain(descriptor: int) -> None:
    with suppress(OSError):
        if text := os.read(descriptor, 2**20).decode(errors="replace").rstrip():
            say(text[-8192:])


def _is_pipe(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISFIFO(os.stat(path).st_mode)
    return False


def _ancestors(pid: int, parents: dict[int, int]) -> Iterator[int]:
    while pid in parents:
        pid = parents[pid]
        yield pid
