"""One rank's state at one step, as a file: a mark, labelled pieces of bytes, and a header that lists them.

The mark is wiped before anything else is written, and set last, so a file that has it is whole.
"""

from __future__ import annotations

import os
import pickle
import struct
import zlib
from contextlib import suppress
from typing import Any, Iterator, NamedTuple

FORMAT = b"pdcrew\x00\x01"
# The format, and the header's place, length and checksum.
_MARK = struct.Struct("<8s3Q")
FIRST_BYTE = 64
CHUNK_BYTES = 8 << 20
# Python 3.8 reads it.
PICKLE = 5


class Key(NamedTuple):
    """Two runs may reach one step by different paths, so their pieces never mix."""

    step: int
    # Four digits that count the earlier snapshots of this step, which a loop may have changed since, and the run's id.
    run: str

    @classmethod
    def after(cls, last: Key | None, step: int, run_id: str) -> Key:
        turn = int(last.run[:4], 16) + 1 if last and last.step == step else 0
        return cls(step, f"{turn:04x}{run_id}")

    @property
    def run_id(self) -> str:
        return self.run[4:]


class TensorSpec(NamedTuple):
    """Stands for a tensor whose bytes are kept under `label`. Stored pickles name this class, so it cannot move."""

    label: str
    dtype: str
    shape: tuple[int, ...]
    on_device: bool
    # Paddle's optimizers find the moments of a master weight by its name.
    name: str | None = None


class Header(NamedTuple):
    key: Key
    # Whose state it is. What a later job finds in the same memory is not its own.
    owner: str
    rank: int
    size: int
    # Each piece's offset and length.
    places: dict[str, tuple[int, int]]
    # The labels whose bytes differ between ranks. Every other piece is the same for all.
    private: frozenset[str]
    # Every rank's private pieces, if they are small. Then any rank can start from this file.
    of_ranks: list[dict[str, bytes]] | None
    # When the volume should get a newer state, by the wall clock.
    write_at: float
    # On the volume only, and also for the pieces that only rank 0's file has.
    checksums: dict[str, int]


def seal(descriptor: int, header: Header, offset: int) -> None:
    content = pickle.dumps({**header._asdict(), "key": tuple(header.key)}, PICKLE)
    write_all(descriptor, content, offset)
    os.pwrite(descriptor, _MARK.pack(FORMAT, offset, len(content), zlib.crc32(content)), 0)


def unseal(descriptor: int) -> None:
    os.pwrite(descriptor, bytes(_MARK.size), 0)


def write_all(descriptor: int, content: bytes, offset: int) -> None:
    rest = memoryview(content)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


class Snapshot(NamedTuple):
    path: str
    header: Header

    @classmethod
    def open(cls, path: str) -> Snapshot | None:
        """None if it is missing or not whole."""
        with suppress(FileNotFoundError, struct.error), open(path, "rb") as file:
            found, offset, length, checksum = _MARK.unpack(file.read(_MARK.size))
            if found == FORMAT and offset + length <= os.fstat(file.fileno()).st_size:
                file.seek(offset)
                content = file.read(length)
                if zlib.crc32(content) == checksum:
                    fields: dict[str, Any] = pickle.loads(content)
                    return cls(path, Header(**{**fields, "key": Key(*fields["key"])}))
        return None

    def chunks(self, label: str) -> Iterator[bytes]:
        offset, length = self.header.places[label]
        with open(self.path, "rb") as file:
            file.seek(offset)
            for start in range(0, length, CHUNK_BYTES):
                yield file.read(min(CHUNK_BYTES, length - start))

    def read_into(self, label: str, target: memoryview) -> None:
        with open(self.path, "rb") as file:
            file.seek(self.header.places[label][0])
            file.readinto(target)

    def is_undamaged(self) -> bool:
        for label in self.header.places:
            checksum = 0
            for chunk in self.chunks(label):
                checksum = zlib.crc32(chunk, checksum)
            if checksum != self.header.checksums[label]:
                return False
        return True


class Pieces:
    """What one rank starts from: its private pieces from one place, and the others from `common`."""

    def __init__(self, common: Snapshot, private: Snapshot | dict[str, bytes]) -> None:
        self.header, self._common, self._private = common.header, common, private

    def read(self, label: str) -> bytes:
        source = self._source(label)
        return source[label] if isinstance(source, dict) else b"".join(source.chunks(label))

    def read_into(self, label: str, target: memoryview) -> None:
        source = self._source(label)
        if isinstance(source, dict):
            target[:] = source[label]
        else:
            source.read_into(label, target)

    def _source(self, label: str) -> Snapshot | dict[str, bytes]:
        return self._private if label in self.header.private else self._common
