"""The state of a collective run in paddlecrew_state's slots, which outlive the process.

Every rank holds the same state, so one whole snapshot is enough for all to go on.
"""

import json
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlecrew_state import StateError, background, folders
from paddlecrew_state.frameworks import Paddle, local_place
from paddlecrew_state.pace import Pace
from paddlecrew_state.slots import Slots
from paddlecrew_state.snapshot import Header, Key, Snapshot, seal
from paddlecrew_trainer.checkpoint.arrays import LazyState, State
from paddlecrew_trainer.engines.base import Engine

_OUTLINE = ".outline"

log = logging.getLogger(__name__)


class Snapshots:
    """Every rank must make the same calls."""

    def __init__(self, engine: Engine, output: Path, owner: str) -> None:
        """Only a run with the same `owner` takes up what this one leaves."""
        self._engine, self._group, self._framework = engine, engine.group, Paddle()
        place, neighbours = local_place(self._framework)
        self._slots = Slots(folders.cache_folders(folders.Home(str(output), owner), place), owner, neighbours)
        self._run: str = self._group.gather(os.urandom(4).hex())[0]
        self._pace, self._met_at, self._spent = Pace(0), time.monotonic(), 0.0
        self._has_room = True
        # On rank 0: the latest write, and the slot that it reads.
        self._write: Future[None] | None = None
        self._written_from: str | None = None

    @staticmethod
    def are_offered() -> bool:
        """Only a job has memory that is its own, and is given back when it ends."""
        return folders.CACHES in os.environ

    def restore(self, saved_step: int) -> tuple[int, float] | None:
        """Takes up the newest snapshot of any rank, unless the volume has a later step. Gives its step and loss."""
        mine = {each.header.key: each for each in self._slots.found() if each.header.key.step >= saved_step}
        offers = [{Key(*key) for key in keys} for keys in self._group.gather(list(mine))]
        key = max(set().union(*offers), default=None)
        own = mine.get(key) if key else None
        self._slots.keep(own)
        if not key:
            return None
        holders = [rank for rank, keys in enumerate(offers) if key in keys]
        loss, state = _read(own) if own else (0, {})
        self._engine.take(state.items() if len(holders) == len(offers) else self._group.stream(state, holders[0]))
        return key.step, self._group.gather(loss)[holders[0]]

    @property
    def times(self) -> tuple[float, float]:
        """The seconds since the last meeting, and those that it took."""
        return time.monotonic() - self._met_at, self._spent

    def meet(self, step: int, loss: float, times: list[tuple[float, float]]) -> None:
        """Takes a snapshot if that is affordable, by the `times` of all ranks."""
        began, (trained, spent) = time.monotonic(), zip(*times, strict=True)
        if self._pace.is_time_for_snapshot(step, max(trained), min(spent)):
            self._take(step, loss)
        self._met_at = time.monotonic()
        self._spent = self._met_at - began

    def write_in_background(self, step: int, loss: float, write: Callable[[State], None]) -> bool:
        """Takes a snapshot, which rank 0 then gives to `write`. False if there is no room for one."""
        self.wait_for_write()
        snapshot = self._take(step, loss)
        if snapshot and self._group.is_leader:
            self._write, self._written_from = background.start(lambda: write(_read(snapshot)[1])), snapshot.path
        return bool(snapshot)

    @property
    def is_writing(self) -> bool:
        return bool(self._write and not self._write.done())

    @property
    def write_has_failed(self) -> bool:
        return bool(self._write and self._write.done() and self._write.exception())

    def wait_for_write(self) -> None:
        """Raises its error on every rank."""
        self._group.on_leader(lambda: self._write and self._write.result())

    def remove(self) -> None:
        self._slots.remove()

    def _take(self, step: int, loss: float) -> Snapshot | None:
        if not self._has_room:
            return None
        self._engine.synchronize()
        framework, tensors, snapshot = self._framework, self._engine.tensors(), None
        specs = {label: framework.spec_of(label, tensor) for label, tensor in tensors.items()}
        outline = json.dumps([loss, {label: [spec.dtype, spec.shape] for label, spec in specs.items()}]).encode()
        try:
            busy = self._written_from if self.is_writing else None
            slot, places, end = self._slots.fill(framework, {_OUTLINE: outline}, tensors, busy)
        except StateError as error:
            log.warning("%s; from here on, the ranks wait for each save", error)
        else:
            who = Key(step, self._run), self._slots.owner, self._group.rank, self._group.size
            header = Header(*who, places, private=frozenset(), of_ranks=None, write_at=0, checksums={})
            seal(slot.descriptor, header, end)
            snapshot = Snapshot(slot.path, header)
        self._has_room = all(self._group.gather(bool(snapshot)))
        return snapshot if self._has_room else None


def _read(snapshot: Snapshot) -> tuple[float, State]:
    """Its loss, and arrays that are views of the slot."""
    loss, specs = json.loads(b"".join(snapshot.chunks(_OUTLINE)))

    def view(label: str) -> NDArray[Any]:
        (offset, length), (dtype, shape) = snapshot.header.places[label], specs[label]
        content = np.asarray(np.memmap(snapshot.path, np.uint8, "r"))[offset : offset + length]
        # As Tensor.numpy gives it.
        tensor: NDArray[Any] = content.view("uint16" if dtype == "bfloat16" else dtype).reshape(shape)
        return tensor

    return loss, LazyState(specs, view)
