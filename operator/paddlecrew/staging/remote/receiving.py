"""Receives what sending.py sends. The receiver alone knows where each file goes."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator, Sequence
from hashlib import sha256

from paddlecrew.errors import BrokenStreamError, PaddlecrewError

from .scanning import BLOCK
from .sending import blocks
from .small_files import SmallFileWriter
from .stamps import NO_STAMP
from .tree import Tree
from .wire import Wire
from .writing import discard, open_partial, publish, set_executable, write_all


def receive(tree: Tree, wire: Wire, files: Sequence[tuple[str, bool]]) -> tuple[list[int], list[tuple[int, str]]]:
    """`files` are paths, and whether each is executable. Returns their stamps, and those that the sender missed."""
    stamps = [NO_STAMP] * len(files)
    with SmallFileWriter(tree, stamps) as writers:
        while "missed" not in (message := wire.receive()):
            if "large" in message:
                path, executable = files[message["large"]]
                writers.drafts.stop()
                writers.drafts.home(path.rpartition("/")[0])
                stamps[message["large"]] = _receive_large(
                    tree, wire, path, message["size"], executable, message["asks"]
                )
                continue
            payload, offset, bundle = wire.receive(), 0, []
            for index, size in message["small"]:
                path, executable = files[index]
                bundle.append((index, path, payload[offset : offset + size], executable))
                offset += size
            if offset != len(payload):
                raise BrokenStreamError("a bundle is not as long as its files")
            writers.write(bundle)
    return stamps, message["missed"]


def _receive_large(tree: Tree, wire: Wire, path: str, size: int, executable: bool, offers: bool) -> int:
    place = tree.place(path)
    with contextlib.ExitStack() as stack:
        fd, temporary = open_partial(tree, place)
        stack.callback(os.close, fd)
        try:
            left = os.fstat(fd).st_size
            resumed = min(left, size) // BLOCK * BLOCK if offers else 0
            # ext4 would take even an empty file's truncation as a reason to wait for the disk on closing.
            if left != resumed:
                os.ftruncate(fd, resumed)
            _check_room(place, size - resumed)
            with _earlier_version(tree, path) as earlier:
                if offers:
                    _offer(tree, wire, blocks(fd, 0, resumed))
                    _offer(tree, wire, blocks(earlier, resumed, size) if earlier is not None else iter(()))
                    wire.send(None)
                if not _assemble(tree, wire, fd, size, resumed, earlier):
                    discard(temporary)  # Of a version that is no more.
                    return NO_STAMP
            # A crash of the machine must not cost the earlier version as well. NFS tells of a full disk on a close.
            os.fsync(fd) if earlier is not None else os.close(os.dup(fd))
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
    except (OSError, PaddlecrewError):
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
    while not isinstance(frame := wire.receive(), bool):
        length = min(BLOCK, size - offset)
        if isinstance(frame, memoryview) or offset >= resumed:
            block = frame if isinstance(frame, memoryview) else _reread(earlier, offset, length, frame)
            if len(block) != length:
                raise BrokenStreamError("a block has the wrong length")
            os.lseek(fd, offset, os.SEEK_SET)
            write_all(fd, block)
        offset += length
        tree.pulse(length)
    return frame and offset == size


def _reread(earlier: int | None, offset: int, length: int, digest: str) -> bytes:
    block = b"" if earlier is None else b"".join(blocks(earlier, offset, offset + length))
    if sha256(block).hexdigest() != digest:
        raise BrokenStreamError("a file changed while it was being replaced")
    return block
