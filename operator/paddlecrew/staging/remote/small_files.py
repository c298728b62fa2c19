"""Writes small files: in turn on a disk, and many at once to a file server, where each call is a round trip.

The first few writes are timed to tell which it is, as a mount's type does not say how far away its server is.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Tuple

from .stamps import TICK_SECONDS
from .tree import Tree, check_name
from .wire import Bytes
from .writing import DRAFT, lock_folder, partial_name, private_name, remove_all, write_hidden, write_small

# A kill loses what is in the drafts, so they do not last long.
_SECONDS = 2
_MOST = 100


class DraftFolders:
    """A new folder is filled under a hidden name, so that one rename does for all its files."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._homes: dict[str, tuple[str, bool]] = {}
        self._open: dict[str, tuple[str, int]] = {}  # For each new folder, its draft and the lock on that.
        self._since = 0.0
        self._allowed = True

    def home(self, folder: str) -> tuple[str, bool]:
        """Where to write the folder's files now, and whether nobody can see them there."""
        if folder not in self._homes:
            self._homes[folder] = self._make_home(folder)
        return self._homes[folder]

    def publish_if_due(self) -> None:
        if len(self._open) >= _MOST or (self._open and time.monotonic() - self._since > _SECONDS):
            self.publish()

    def stop(self) -> None:
        if self._allowed:
            self._allowed = False
            self.publish()

    def publish(self) -> None:
        drafts, self._open, self._homes = self._open, {}, {}
        # Whoever writes to one of these files next must change its stamp.
        time.sleep(TICK_SECONDS if drafts else 0)
        with contextlib.ExitStack() as locks:
            for _, lock in drafts.values():
                locks.callback(os.close, lock)
            for place, (draft, _) in drafts.items():
                _merge(draft, place)

    def _make_home(self, folder: str) -> tuple[str, bool]:
        place = self._tree.target(folder)
        if folder and self._allowed and not os.path.lexists(place):
            parent, _, name = folder.rpartition("/")
            home, hidden = self.home(parent)
            if hidden:
                os.mkdir(inner := os.path.join(home, check_name(name)))
                return inner, True
            if len(self._open) < _MOST and (draft := self._start(place)):
                return draft, True
        os.makedirs(place, exist_ok=True)
        return place, False

    def _start(self, place: str) -> str | None:
        parent, name = os.path.split(place)
        draft = os.path.join(parent, partial_name(name, DRAFT))
        try:
            os.mkdir(draft)
        except FileExistsError:
            pass
        except OSError:
            return None  # The folder itself will fail too, under a name that the user knows.
        if (lock := lock_folder(draft)) is None:
            return None
        try:
            # What a killed transfer left may be torn, and must be gone before the draft can be published.
            remove_all(self._tree, [os.path.join(draft, left) for left in os.listdir(draft)])
        except BaseException:
            os.close(lock)
            raise
        self._since = self._since if self._open else time.monotonic()
        self._open[place] = draft, lock
        return draft


def _merge(draft: str, place: str) -> None:
    try:
        os.replace(draft, place)
    except OSError:
        # Another transfer has made the folder meanwhile.
        if not os.path.isdir(draft) or os.path.islink(place) or not os.path.isdir(place):
            raise
        for name in os.listdir(draft):
            _merge(os.path.join(draft, name), os.path.join(place, name))
        os.rmdir(draft)


if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Small = Tuple[int, str, Bytes, bool]  # The index, path, content, and whether it is executable.

_PROBES, _SLOW_SECONDS = 8, 0.001
_THREADS, _SHARE = 16, 16


class SmallFileWriter:
    """Fills in `stamps`. Leaving the context waits for every file."""

    def __init__(self, tree: Tree, stamps: list[int]) -> None:
        self._tree, self._stamps = tree, stamps
        self.drafts = DraftFolders(tree)
        self._probes: list[float] = []
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[Future[int]] = deque()

    def __enter__(self) -> SmallFileWriter:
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
