"""Receives what sending.py sends. The receiver alone knows where each file goes."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator, Sequence
from hashlib import sha256

from .errors import BrokenStreamError, StagingError
from .sending import DIGEST, blocks
from .stamps import NO_STAMP
from .survey import BLOCK
from .tree import Tree, read_up_to
from .wire import Bytes, Wire
from .writing import discard, open_partial, private_name, publish, set_executable, write_all, write_small

_FLUSH_BLOCKS = 32


def receive(tree: Tree, wire: Wire, files: Sequence[tuple[str, bool]]) -> tuple[list[int], list[tuple[int, str]]]:
    """`files` are paths, and whether each is executable. Returns their stamps, and those that the sender missed."""
    stamps = [NO_STAMP] * len(files)
    hidden_name = private_name()
    while "missed" not in (message := wire.receive()):
        if "large" in message:
            path, executable = files[message["large"]]
            stamps[message["large"]] = _receive_large(tree, wire, path, message["size"], executable)
            continue
        payload = wire.receive()
        _verify(payload[:DIGEST], payload[DIGEST:])
        offset = DIGEST
        for index, size in message["small"]:
            path, executable = files[index]
            stamps[index] = write_small(tree.place(path), payload[offset : offset + size], executable, hidden_name)
            offset += size
            tree.pulse(size)
        if offset != len(payload):
            raise BrokenStreamError("a bundle is not as long as its files")
    return stamps, message["missed"]


def _verify(digest: Bytes, content: Bytes) -> None:
    if sha256(content).digest() != digest:
        raise BrokenStreamError("a block does not match its digest")


def _receive_large(tree: Tree, wire: Wire, path: str, size: int, executable: bool) -> int:
    place = tree.place(path)
    with contextlib.ExitStack() as stack:
        fd, temporary = open_partial(tree, place)
        stack.callback(os.close, fd)
        try:
            resumed = min(os.fstat(fd).st_size, size) // BLOCK * BLOCK
            os.ftruncate(fd, resumed)
            _check_room(place, size - resumed)
            with _earlier_version(tree, path) as earlier:
                _offer(tree, wire, blocks(fd, 0, resumed))
                _offer(tree, wire, blocks(earlier, resumed, size) if earlier is not None else iter(()))
                wire.send(None)
                if not _assemble(tree, wire, fd, size, resumed, earlier):
                    return NO_STAMP
            os.fsync(fd)
            with contextlib.suppress(PermissionError):
                set_executable(temporary, executable)
            if sys.platform == "win32":
                stack.close()  # Windows renames no open file. Elsewhere, the lock must last until the rename.
            return publish(temporary, place)
        except OSError as error:
            discard(temporary)  # Jobs need the room more than the next try needs a head start.
            raise OSError(error.errno, error.strerror, place) from None


def _check_room(place: str, size: int) -> None:
    import shutil

    total, _, free = shutil.disk_usage(os.path.dirname(place))
    # An object store may report no size at all.
    if total and free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextlib.contextmanager
def _earlier_version(tree: Tree, path: str) -> Iterator[int | None]:
    try:
        fd: int | None = tree.open(path)[0]
    except (OSError, StagingError):
        fd = None
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def _offer(tree: Tree, wire: Wire, held: Iterator[bytes]) -> None:
    for block in held:
        wire.send_bytes(sha256(block).digest())
        tree.pulse(0)


def _assemble(tree: Tree, wire: Wire, fd: int, size: int, resumed: int, earlier: int | None) -> bool:
    offset = 0
    while isinstance(frame := wire.receive(), memoryview):
        length = min(BLOCK, size - offset)
        block: Bytes = frame[DIGEST:]
        if block or offset >= resumed:
            if not block and earlier is not None:
                os.lseek(earlier, offset, os.SEEK_SET)
                block = read_up_to(earlier, length)
            _verify(frame[:DIGEST], block)
            if len(block) != length:
                raise BrokenStreamError("a block has the wrong length")
            os.lseek(fd, offset, os.SEEK_SET)
            write_all(fd, block)
        offset += length
        if not offset % (_FLUSH_BLOCKS * BLOCK):
            _start_flushing(fd, offset)
        tree.pulse(length)
    return frame is True and offset == size


def _start_flushing(fd: int, end: int) -> None:
    """The disk then works while the next blocks arrive, and the last fsync has little left to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(fd, 0, end, os.POSIX_FADV_DONTNEED)
