"""Sends files, which both ends know by their place in a list. Small ones travel in bundles, and large ones in blocks.

A bundle is {"small": [[index, size], ...]}, and then the contents. A large file is {"large": index, "size": size,
"asks": bool}. If it asks, the receiver answers with the SHA-256 of each block that it has. Then comes each block, or
else its SHA-256 as a message, and last whether they make a whole. {"missed": [[index, why], ...]} ends the list.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from hashlib import sha256
from zlib import crc32

from .scanning import BLOCK
from .tree import Tree, read_up_to
from .wire import Wire

LARGE = 4 * BLOCK
_DIGEST = sha256().digest_size
VANISHED, CHANGING = "went away meanwhile", "changed while it was being read"
_BUNDLE_FILES = 256


def blocks(fd: int, start: int, end: int) -> Iterator[bytes]:
    """Stops early if the file does."""
    os.lseek(fd, start, os.SEEK_SET)
    for offset in range(start, end, BLOCK):
        size = min(BLOCK, end - offset)
        if len(block := read_up_to(fd, size)) < size:
            return
        yield block


def send(tree: Tree, wire: Wire, paths: Sequence[str], new: Sequence[int]) -> None:
    """`new` are large files of which the receiver has nothing, so that asking would only cost a round trip."""
    missed, unasked = [], set(new)
    bundle = _Bundle(tree, wire)
    for index, path in enumerate(paths):
        try:
            fd, before = tree.open(path)
        except FileNotFoundError:
            missed.append((index, VANISHED))
            continue
        try:
            if before.st_size >= LARGE:
                bundle.send()
                whole = _send_large(tree, wire, index, fd, before, index not in unasked)
            else:
                content = read_up_to(fd, before.st_size)
                whole = _untouched(fd, before) or content == b"".join(blocks(fd, 0, before.st_size))
                if whole := whole and len(content) == before.st_size:
                    bundle.add(index, content)
        finally:
            os.close(fd)
        if not whole:
            missed.append((index, CHANGING))
    bundle.send()
    wire.send({"missed": missed})


def _untouched(fd: int, before: os.stat_result) -> bool:
    """A file that was touched is read again. If it has only grown, as a log does, what was read is still good."""
    after = os.fstat(fd)
    return after.st_ctime_ns == before.st_ctime_ns and after.st_mtime_ns == before.st_mtime_ns


def _send_large(tree: Tree, wire: Wire, index: int, fd: int, before: os.stat_result, asks: bool) -> bool:
    wire.send({"large": index, "size": before.st_size, "asks": asks})
    offered = b"".join(wire.receive_all() if asks else ())
    checks, size = [], 0
    for number, block in enumerate(blocks(fd, 0, before.st_size)):
        theirs = offered[number * _DIGEST : (number + 1) * _DIGEST]
        if theirs and theirs == sha256(block).digest():
            wire.send(theirs.hex())
            checks.append(crc32(block))
        else:
            checks.append(wire.send_bytes(block))
        size += len(block)
        tree.pulse(len(block))
    whole = size == before.st_size
    if whole and not _untouched(fd, before):
        again = []
        for block in blocks(fd, 0, size):
            again.append(crc32(block))
            tree.pulse(0)
        whole = again == checks
    wire.send(whole)
    return whole


class _Bundle:
    def __init__(self, tree: Tree, wire: Wire) -> None:
        self._tree, self._wire = tree, wire
        self._contents: dict[int, bytes] = {}
        self._size = 0

    def add(self, index: int, content: bytes) -> None:
        self._contents[index] = content
        self._size += len(content)
        if self._size >= BLOCK or len(self._contents) == _BUNDLE_FILES:
            self.send()

    def send(self) -> None:
        if self._contents:
            joined = b"".join(self._contents.values())
            self._wire.send({"small": [(index, len(content)) for index, content in self._contents.items()]})
            self._wire.send_bytes(joined)
            self._contents, self._size = {}, 0
            self._tree.pulse(len(joined))
