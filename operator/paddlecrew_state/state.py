"""The State that a training loop holds."""

from __future__ import annotations

import atexit
import os
import pickle
import threading
import time
from functools import partial
from typing import Any, Iterable, Iterator

from . import background, folders, launcher, restore
from .batches import Place, batches_of
from .contents import PLACE, RANDOM, Contents
from .errors import StateError
from .frameworks import framework_of, local_place
from .saver import Saver
from .slots import Slots
from .snapshot import PICKLE
from .volume import Checkpoints

# Those that this process is using. None is the default, which it can use only once.
_folders: set[str | None] = set()
# How late a meeting may be before the loop is taken to have paused or ended.
_LATE_SECONDS = 5


class State:
    """Takes up the newest saved state of these objects, and keeps it safe from then on.

    Every rank makes it just before its loop, once the ranks have joined. `folder` is needed only for a second State
    in one process, or to go on from another job's.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, /, **objects: Any) -> None:
        self._folder = folder = os.path.abspath(folder) if folder else None
        if folder in _folders:
            raise StateError('this process has had a State before; give each a folder, as in State("fold-2", ...)')
        self._framework = framework = framework_of(list(objects.values()))
        self._contents, self._place, self._pid = Contents(framework, objects), Place(), os.getpid()
        self._had_group = framework.has_group
        copy = "" if self._had_group else folders.copy_name()
        home = background.on_all(framework, lambda: None if framework.rank else folders.choose_home(folder, copy))
        self._home: folders.Home = framework.broadcast(home)  # type: ignore[assignment]
        local_rank, neighbours = local_place(framework)
        caches = folders.cache_folders(self._home, local_rank)
        self._claim = folders.claim(self._home, caches[0])
        self._slots = Slots(caches, self._home.owner, neighbours)
        self._checkpoints = checkpoints = Checkpoints(self._home.folder)
        self._launcher = launcher.Launcher()
        self._ended_at: int | None = None
        self.step = 0
        """The steps that are done."""
        found = restore.newest(framework, self._slots, checkpoints)
        if found:
            self._take_up(found)
        self._slots.keep(found.in_slot if found else None)
        header = found.pieces.header if found else None
        self._saver = Saver(framework, self._slots, checkpoints, self._launcher, self._pieces, header)
        self._closed, self._lock = False, threading.RLock()
        self._launcher.begin(self.step, self._home.folder, partial(background.start, self._stop_without_commit))
        _folders.add(folder)
        atexit.register(self._at_exit)

    @property
    def epoch(self) -> int:
        """The passes of `batches` that are done."""
        return self._place.epoch

    def batches(self, loader: Iterable[Any], epochs: int | None = None) -> Iterator[Any]:
        """The loader's batches, from where the state left off, until so many passes are done in all, or for ever."""
        if epochs is not None and epochs == self._ended_at:
            raise StateError(
                f"the {epochs} passes are done; `epochs` counts them all, so give {epochs + 1} for one more"
            )
        yield from batches_of(loader, self._place, epochs, self._framework)
        self._ended_at = epochs

    def commit(self) -> None:
        """A step is done. Every rank must call it equally often."""
        self.step += 1
        if self.step < self._saver.pace.next_step:
            return
        self._check_open()
        if not self._had_group and self._framework.has_group:
            raise StateError("make the State after the ranks have joined, so that they take up the same step")
        with self._lock:
            if self._saver.meet(self.step):
                self.save()
                self._launcher.stop()

    def save(self) -> None:
        """Writes the state to the volume now, and waits for that. Every rank must call it."""
        self._check_open()
        with self._lock:
            self._saver.save(self.step)

    def close(self) -> None:
        """Saves, and gives the memory back. Every rank must call it, or none."""
        if not self._closed:
            with self._lock:
                self.save()
                self._end()

    def _check_open(self) -> None:
        if self._closed:
            raise StateError("this State is closed")

    def _stop_without_commit(self) -> None:
        """In an evaluation, or after the loop. Each rank writes its latest snapshot, and none ends before all have."""
        time.sleep(_LATE_SECONDS + 2 * self._saver.usual_gap)
        with self._lock:
            key = self._saver.write_latest() if self._launcher.wants_stop else None
        while key and self._launcher.wants_stop and not self._checkpoints.is_finished(key):
            time.sleep(0.2)
        with self._lock:
            if self._launcher.wants_stop:
                self._launcher.end()

    def _pieces(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        outlines, tensors = self._contents.take_apart()
        outlines[RANDOM] = pickle.dumps(self._framework.random_state(), PICKLE)
        outlines[PLACE] = pickle.dumps(vars(self._place), PICKLE)
        return outlines, tensors

    def _take_up(self, found: restore.Found) -> None:
        framework, pieces, header = self._framework, found.pieces, found.pieces.header
        try:
            if header.size != framework.size and (sharded := self._contents.sharded(header.private)):
                raise StateError(f"{sharded[0]} is split among {header.size} ranks, and there are now {framework.size}")
            self._contents.check(pieces)
        except StateError as error:
            remedy = "change that back, or move that folder away to start again"
            raise StateError(f"the state in {self._home.folder} does not fit: {error}; {remedy}") from None
        self._contents.load(pieces)
        self.step, self._place = header.key.step, Place(**pickle.loads(pieces.read(PLACE)))
        self._place.drawn, self._place.is_restored = self._place.drawn * header.size // framework.size, True
        # A new rank keeps its own, or two would drop out alike.
        if framework.rank < header.size:
            framework.set_random_state(pickle.loads(pieces.read(RANDOM)))
        print(f"paddlecrew_state: rank {framework.rank} goes on after step {self.step}, from {found.source}")

    def _at_exit(self) -> None:
        """The group may be gone by now, so each rank writes by itself. After a crash, the memory must stay."""
        if os.getpid() == self._pid and not self._launcher.is_failing:
            with self._lock:
                self._saver.write_latest()
                self._end()

    def _end(self) -> None:
        atexit.unregister(self._at_exit)
        self._closed, self._saver.pace.next_step = True, 0
        self._saver.wait()
        self._slots.remove()
        self._claim.close()
        if self._folder:
            _folders.discard(self._folder)
        if not self._framework.rank:
            folders.mark_finished(self._home.folder)
        self._launcher.end()
