"""When snapshots are taken and written. The ranks decide that together, at steps that they have agreed on."""

from __future__ import annotations

import os
import time
import zlib
from concurrent.futures import Future
from typing import Any, Callable, Dict, NamedTuple, Tuple

from . import background
from .errors import StateError
from .frameworks import Framework
from .launcher import Launcher
from .pace import SHARE, Pace
from .slots import Slots
from .snapshot import Header, Key, Snapshot, seal
from .volume import Checkpoints

_LEAST_WRITE_SECONDS, _MOST_WRITE_SECONDS = 10, 600
# Of all ranks' private pieces together. More than this stays with its rank.
_MOST_SHARED_BYTES = 32 << 20
_SAMPLE_BYTES = 512

# By label, the pickled outlines and the tensors.
Source = Callable[[], Tuple[Dict[str, bytes], Dict[str, Any]]]


class Write(NamedTuple):
    snapshot: Snapshot
    checksums: Future[dict[str, int]]


class Saver:
    def __init__(
        self,
        framework: Framework,
        slots: Slots,
        checkpoints: Checkpoints,
        launcher: Launcher,
        source: Source,
        restored: Header | None,
    ) -> None:
        self._framework, self._slots, self._checkpoints, self._launcher = framework, slots, checkpoints, launcher
        self._source, self._run = source, framework.broadcast(os.urandom(4).hex())
        self._private = restored.private if restored and restored.size == framework.size else frozenset()
        self._write_at = min(restored.write_at, time.time() + _MOST_WRITE_SECONDS) if restored else 0
        self.pace = Pace(restored.key.step if restored else 0)
        self._met_at, self._spent = time.monotonic(), 0.0
        self._key = restored.key if restored else None
        # The last times between meetings.
        self._gaps = 0.0, 0.0
        self._write: Write | None = None
        self._pruning: Future[None] | None = None

    @property
    def usual_gap(self) -> float:
        """In seconds, between meetings. One of the last two may have held an evaluation."""
        return min(self._gaps)

    def meet(self, step: int) -> bool:
        """Returns whether the ranks are to stop."""
        began = time.monotonic()
        is_writing = bool(self._write and not self._write.checksums.done())
        mine = self._launcher.wants_stop, is_writing, time.time() >= self._write_at, began - self._met_at, self._spent
        stops, writing, due, trained, spent = zip(*self._framework.gather(mine))
        self._gaps = self._gaps[1], max(trained)
        if any(stops):
            return True
        starts_write = not self._write and any(due)
        if self._write and not any(writing) and (failure := self._finish_write(self._write)):
            self._launcher.warn("StateNotWritten", f"has its newest state only in memory, since {failure}")
        # The others' times include their wait for the last rank.
        if self.pace.is_time_for_snapshot(step, max(trained), min(spent)):
            snapshot = self._take_snapshot(step)
            if starts_write:
                self._start_write(snapshot)
        self._met_at = time.monotonic()
        self._spent = self._met_at - began
        return False

    def save(self, step: int) -> None:
        if self._write:
            self._finish_write(self._write)
        while True:
            snapshot = self._take_snapshot(step)
            if failure := self._finish_write(self._start_write(snapshot)):
                raise StateError(f"the state is only in memory, since {failure}")
            if self._private == snapshot.header.private:
                return

    def wait(self) -> None:
        """For this rank's work in the background."""
        for future in (self._write.checksums if self._write else None, self._pruning):
            if future:
                future.exception()

    def write_latest(self) -> Key | None:
        """It needs no other rank. The slots tell which is whole, since an interrupt may have cut a copy short."""
        self.wait()
        place = self._framework.rank, self._framework.size
        own = [each for each in self._slots.found() if (each.header.rank, each.header.size) == place]
        latest = max(own, key=lambda each: each.header.key, default=None)
        if latest and not self._checkpoints.is_finished(latest.header.key):
            self._checkpoints.write(latest)
        return latest.header.key if latest else None

    def _take_snapshot(self, step: int) -> Snapshot:
        framework, (outlines, tensors) = self._framework, self._source()
        busy = self._write.snapshot.path if self._write else None
        slot, places, end = self._slots.fill(framework, outlines, tensors, busy)
        views = {label: slot.view[offset : offset + length] for label, (offset, length) in places.items()}
        of_ranks = self._share_private_pieces(views, outlines) if framework.size > 1 else [{}]
        self._key = Key.after(self._key, step, self._run)
        who = self._key, self._slots.owner, framework.rank, framework.size
        header = Header(*who, places, self._private, of_ranks, self._write_at, checksums={})
        seal(slot.descriptor, header, end)
        return Snapshot(slot.path, header)

    def _share_private_pieces(
        self, views: dict[str, memoryview], outlines: dict[str, bytes]
    ) -> list[dict[str, bytes]] | None:
        """A tensor is compared by samples here, and in full with each write."""
        self._find_private(
            {label: zlib.crc32(view) if label in outlines else _sampled_checksum(view) for label, view in views.items()}
        )
        private = {label: views[label] for label in self._private & views.keys()}
        fits = sum(map(len, private.values())) * self._framework.size <= _MOST_SHARED_BYTES
        of_ranks = self._framework.gather({label: bytes(view) for label, view in private.items()} if fits else None)
        return None if None in of_ranks else [each or {} for each in of_ranks]

    def _find_private(self, checksums: dict[str, int]) -> None:
        """A piece that has once differed between ranks stays private."""
        common = {label: checksum for label, checksum in checksums.items() if label not in self._private}
        if len(set(self._framework.gather(zlib.crc32(ascii(sorted(common.items())).encode())))) > 1:
            first, *others = self._framework.gather(common)
            self._private |= {label for other in others for label, _ in first.items() ^ other.items()}

    def _start_write(self, snapshot: Snapshot) -> Write:
        def write() -> dict[str, int]:
            try:
                return self._checkpoints.write(snapshot)
            finally:
                pause = min(max(time.thread_time() / SHARE, _LEAST_WRITE_SECONDS), _MOST_WRITE_SECONDS)
                self._write_at = time.time() + pause

        self._write = Write(snapshot, background.start(write))
        return self._write

    def _finish_write(self, write: Write) -> str | None:
        """Returns why it has failed. If the ranks turn out to differ in more pieces, another write is due at once."""
        background.wait_for_all(self._framework, write.checksums)
        self._write, key, error = None, write.snapshot.header.key, write.checksums.exception()
        failure = f"{self._checkpoints.folder} could not be written: {error}" if error else None
        if failure := next(filter(None, self._framework.gather(failure)), None):
            # What it has written may be what fills the volume.
            background.on_all(self._framework, lambda: self._checkpoints.remove(key))
            return failure
        self._find_private(write.checksums.result())
        if self._private != write.snapshot.header.private:
            self._write_at = 0
            return None
        if not self._framework.rank:
            self._pruning = background.start(lambda: self._checkpoints.remove_older(key))
        return None


def _sampled_checksum(view: memoryview) -> int:
    checksum = 0
    for start in range(0, len(view), max(len(view) // 4, _SAMPLE_BYTES)):
        checksum = zlib.crc32(view[start : start + _SAMPLE_BYTES], checksum)
    return checksum
