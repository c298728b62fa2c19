"""A rank's two latest snapshots, in files that outlive its process. While one is overwritten, the other is whole.

They are in shared memory while there is room. Otherwise they are on the pod's disk, whose pages the kernel can take
back, so that they never cause an OOM kill.
"""

from __future__ import annotations

import mmap
import os
import shutil
import time
from contextlib import suppress
from typing import Any

from . import memory
from .errors import StateError
from .frameworks import Framework
from .snapshot import FIRST_BYTE, Snapshot, unseal

# The mmap module names it only from Python 3.10.
_MAP_POPULATE = 0x8000
_MEASURE_SECONDS = 1
# So that an outline which grows by a digit needs no new mapping.
_SPARE_BYTES = 1 << 16
_ALIGNMENT = 64


class Slot:
    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        self.path, self.descriptor = path, os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self.view = memoryview(b"")

    def reserve(self, size: int) -> None:
        """A mapped page that has no room would be a SIGBUS, and the first touch of each page is ten times as slow."""
        if size > len(self.view):
            size += _SPARE_BYTES
            os.posix_fallocate(self.descriptor, 0, size)
            self.view = memoryview(mmap.mmap(self.descriptor, size, mmap.MAP_SHARED | _MAP_POPULATE))

    def remove(self) -> None:
        os.close(self.descriptor)
        with suppress(FileNotFoundError):
            os.unlink(self.path)


class Slots:
    def __init__(self, folders: list[str], owner: str, neighbours: int) -> None:
        """The last folder is on a disk, and one before it in memory. So many ranks share that, this one included."""
        self._folders, self.owner, self._neighbours = folders, owner, neighbours
        self._slots: dict[int, Slot] = {}
        self._latest = 1
        self._in_memory, self._measure_at = len(folders) > 1, 0.0

    def found(self) -> list[Snapshot]:
        opened = (Snapshot.open(os.path.join(folder, str(index))) for folder in self._folders for index in (0, 1))
        return [each for each in opened if each and each.header.owner == self.owner]

    def keep(self, snapshot: Snapshot | None) -> None:
        """Wipes every other, since those are foreign, or from a path that the run has left."""
        for folder in self._folders:
            for index in (0, 1):
                path = os.path.join(folder, str(index))
                if snapshot and path == snapshot.path:
                    self._latest = index
                else:
                    with suppress(FileNotFoundError), open(path, "r+b") as file:
                        unseal(file.fileno())

    def fill(
        self, framework: Framework, outlines: dict[str, bytes], tensors: dict[str, Any], busy: str | None
    ) -> tuple[Slot, dict[str, tuple[int, int]], int]:
        """Takes one and copies the pieces into it. Also gives their places, and where they end."""
        # The tensors come first, since their sizes seldom change.
        lengths = {label: framework.size_of(tensor) for label, tensor in tensors.items()}
        lengths.update({label: len(outline) for label, outline in outlines.items()})
        places, end = {}, FIRST_BYTE
        for label, length in lengths.items():
            places[label], end = (end, length), end + length + -length % _ALIGNMENT
        slot = self.take(end, busy)
        for label, (offset, length) in places.items():
            if label in outlines:
                slot.view[offset : offset + length] = outlines[label]
            elif length:
                framework.copy_out(tensors[label], slot.view[offset : offset + length])
        return slot, places, end

    def take(self, size: int, busy: str | None = None) -> Slot:
        """The older one, wiped and large enough, unless someone is still reading it at the path `busy`."""
        index = 1 - self._latest
        if busy and os.path.basename(busy) == str(index):
            index = self._latest
        if self._in_memory and time.monotonic() > self._measure_at:
            self._in_memory, self._measure_at = self._has_room(size), time.monotonic() + _MEASURE_SECONDS
        try:
            slot = self._open(index, size)
        except OSError as error:
            if not self._in_memory:
                where = self._folders[-1]
                raise StateError(f"{where} cannot take the state's {size:,} bytes: {error.strerror}") from error
            self._in_memory = False
            slot = self._open(index, size)
        self._latest = index
        return slot

    def remove(self) -> None:
        while self._slots:
            self._slots.popitem()[1].remove()
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _open(self, index: int, size: int) -> Slot:
        path = os.path.join(self._folders[0 if self._in_memory else -1], str(index))
        if index not in self._slots or self._slots[index].path != path:
            if index in self._slots:
                self._slots.pop(index).remove()
            for folder in set(self._folders) - {os.path.dirname(path)}:
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(folder, str(index)))
            self._slots[index] = Slot(path)
        unseal(self._slots[index].descriptor)
        self._slots[index].reserve(size)
        return self._slots[index]

    def _has_room(self, size: int) -> bool:
        """Whether, with both slots made and every rank at its peak, as much stays free as the slots take."""
        held = 0
        for index in (0, 1):
            with suppress(FileNotFoundError):
                held += min(size, os.path.getsize(os.path.join(self._folders[0], str(index))))
        return memory.free_bytes() >= self._neighbours * (4 * size - held + memory.bytes_below_peak())
