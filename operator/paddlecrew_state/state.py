"""The State that a training loop holds."""

from __future__ import annotations

import atexit
import os
import pickle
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

# Those that this process has used. None is the default.
_folders: set[str | None] = set()


class State:
    """Takes up the newest saved state of these objects, and keeps it safe from then on.

    Every rank makes it just before its loop, once the ranks have joined. `folder` is needed only for a second State
    in one process, or to go on from another job's.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, /, **objects: Any) -> None:
        folder = os.fspath(folder) if folder else None
        if not folder and None in _folders:
            raise StateError('this process has had a State before; give each a folder, as in State("fold-2", ...)')
        self._framework = framework = framework_of(list(objects.values()))
        self._contents, self._place, self._pid = Contents(framework, objects), Place(), os.getpid()
        self._had_group = framework.has_group
        copy = os.environ.get("RANK_ID", "") if not self._had_group and os.environ.get("RANK_SIZE", "1") != "1" else ""
        home = background.on_all(framework, lambda: None if framework.rank else folders.choose_home(folder, copy))
        self._home: folders.Home = framework.broadcast(home)  # type: ignore[assignment]
        local_rank, neighbours = local_place(framework)
        self._slots = Slots(folders.cache_folders(self._home, local_rank), self._home.owner, neighbours)
        self._launcher, checkpoints = launcher.Launcher(), Checkpoints(self._home.folder)
        self.step = 0
        """The steps that are done."""
        found = restore.newest(framework, self._slots, checkpoints)
        if found:
            self._take_up(found)
        self._slots.keep(found.in_slot if found else None)
        header = found.pieces.header if found else None
        self._saver = Saver(framework, self._slots, checkpoints, self._launcher, self._pieces, header)
        self._launcher.begin(self.step, self._home.folder)
        self._closed = False
        _folders.add(folder)
        atexit.register(self._at_exit)

    @property
    def epoch(self) -> int:
        """The passes of `batches` that are done."""
        return self._place.epoch

    def batches(self, loader: Iterable[Any], epochs: int | None = None) -> Iterator[Any]:
        """The loader's batches, from where the state left off, for so many passes or for ever."""
        return batches_of(loader, self._place, epochs, self._framework)

    def commit(self) -> None:
        """A step is done. Every rank must call it equally often."""
        self.step += 1
        if self.step < self._saver.pace.next_step:
            return
        if self._closed:
            raise StateError("this State is closed")
        if not self._had_group and self._framework.has_group:
            raise StateError("make the State after the ranks have joined, so that they take up the same step")
        if self._saver.meet(self.step):
            self.save()
            self._launcher.stop()

    def save(self) -> None:
        """Writes the state to the volume now, and waits for that. Every rank must call it."""
        self._saver.save(self.step)

    def close(self) -> None:
        """Saves, and gives the memory back. Every rank must call it, or none."""
        self.save()
        self._end()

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
        self._place.drawn = self._place.drawn * header.size // framework.size
        # A new rank keeps its own, or two would drop out alike.
        if framework.rank < header.size:
            framework.set_random_state(pickle.loads(pieces.read(RANDOM)))
        print(f"paddlecrew_state: rank {framework.rank} goes on after step {self.step}, from {found.source}")

    def _at_exit(self) -> None:
        """The group may be gone by now, so each rank writes by itself. After a crash, the memory must stay."""
        if os.getpid() == self._pid and not self._launcher.is_failing:
            self._saver.write_latest()
            self._end()

    def _end(self) -> None:
        atexit.unregister(self._at_exit)
        self._closed, self._saver.pace.next_step = True, 0
        self._launcher.end()
        self._slots.remove()
        if not self._framework.rank:
            folders.mark_finished(self._home.folder)
