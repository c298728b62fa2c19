"""Writes small files: in turn on a disk, and many at once to a file server, where each call is a round trip."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Tuple

from .drafts import Drafts
from .tree import Tree, check_name
from .wire import Bytes
from .writing import private_name, write_hidden, write_small

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Small = Tuple[int, str, Bytes, bool]  # The index, path, content, and whether it is executable.

_PROBES, _SLOW_SECONDS = 8, 0.001
_THREADS, _SHARE = 16, 16


class Writers:
    """Fills in `stamps`. Leaving the context waits for every file."""

    def __init__(self, tree: Tree, stamps: list[int]) -> None:
        self._tree, self._stamps = tree, stamps
        self.drafts = Drafts(tree)
        self._probes: list[float] = []
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[Future[int]] = deque()

    def __enter__(self) -> Writers:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.drafts.publish()
            self._wait(0)
        finally:
            if self._pool:
                self._pool.shutdown()

    def write(self, files: Sequence[Small]) -> None:
        while files and len(self._probes) < _PROBES:
            self._probe(files[0])
            files = files[1:]
        if self._pool:
            for folder in {path.rpartition("/")[0] for _, path, _, _ in files}:
                self.drafts.home(folder)
            for start in range(0, len(files), _SHARE):
                self._pending.append(self._pool.submit(self._write, files[start : start + _SHARE]))
                self._wait(2 * _THREADS)
        else:
            self._tree.pulse(self._write(files))
            self.drafts.publish_if_due()

    def _probe(self, file: Small) -> None:
        began = time.perf_counter()
        size = self._write([file])
        self._probes.append(time.perf_counter() - began)
        self._tree.pulse(size)
        if len(self._probes) == _PROBES and min(self._probes) > _SLOW_SECONDS:
            from concurrent.futures import ThreadPoolExecutor

            self.drafts.stop()
            self._pool = ThreadPoolExecutor(_THREADS)

    def _write(self, files: Sequence[Small]) -> int:
        hidden_name = private_name()
        for index, path, content, executable in files:
            folder, _, name = path.rpartition("/")
            home, hidden = self.drafts.home(folder)
            place = home + os.sep + check_name(name)
            try:
                if hidden:
                    self._stamps[index] = write_hidden(place, content, executable)
                else:
                    self._stamps[index] = write_small(place, content, executable, home + os.sep + hidden_name)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self._tree.place(path)) from None
        return sum(len(file[2]) for file in files)

    def _wait(self, most: int) -> None:
        while len(self._pending) > most:
            self._tree.pulse(self._pending.popleft().result())
