"""The bytes of an audio file, loose or inside a tar, read in place."""

import contextlib
import functools
import os
import posixpath
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

from paddlecrew_trainer.speech.manifest.entries import Source, Unusable

Extent = tuple[int, int]
"""The first byte and the size."""


@dataclass
class FileSlice:
    """A stretch of an open file, with as much of a file's interface as libsndfile and tarfile need."""

    descriptor: int
    start: int
    size: int
    position: int = 0

    def read_at(self, position: int, count: int) -> bytes:
        count = max(0, min(count, self.size - position))
        content = os.pread(self.descriptor, count, self.start + position)
        # One call gives 2 GB at most.
        if 0 < len(content) < count:
            return content + self.read_at(position + len(content), count - len(content))
        return content

    def read(self, count: int) -> bytes:
        content = self.read_at(self.position, count)
        self.position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def tell(self) -> int:
        return self.position


@contextlib.contextmanager
def open_source(source: Source) -> Iterator[FileSlice]:
    # Without the flag, a named pipe would hold this up for ever.
    descriptor = os.open(source.path.encode(errors="surrogateescape"), os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Unusable("not a file")
        start, size = 0, status.st_size
        if source.member is not None:
            start, size = _where_told(descriptor, source) or _look_up(source.path, source.member, status)
            if start + size > status.st_size:
                raise Unusable("the tar is cut short")
        yield FileSlice(descriptor, start, size)
    finally:
        os.close(descriptor)


def member_names(path: str) -> set[str]:
    """Empty for what is not a whole tar."""
    status = os.stat(path)
    index = _index(path, status.st_size, status.st_mtime_ns)
    return set() if isinstance(index, str) else set(index)


def _where_told(descriptor: int, source: Source) -> Extent | None:
    if source.tar_offset is None:
        return None
    try:
        block = os.pread(descriptor, tarfile.BLOCKSIZE, source.tar_offset)
        header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return None
    is_there = header.name == source.member and header.type == tarfile.REGTYPE and header.size >= 0
    return (source.tar_offset + tarfile.BLOCKSIZE, header.size) if is_there else None


def _look_up(path: str, member: str, status: os.stat_result) -> Extent:
    index = _index(path, status.st_size, status.st_mtime_ns)
    found = index if isinstance(index, str) else index.get(posixpath.normpath(member), "the tar has no such member")
    if isinstance(found, str):
        raise Unusable(found)
    return found


@functools.cache
def _index(path: str, *_version: int) -> dict[str, Extent | str] | str:
    """A string says what is wrong with the tar or a member. It is kept too, so that no tar is searched twice."""
    index: dict[str, Extent | str] = {}
    try:
        with tarfile.open(path, "r:", encoding="utf-8") as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                if name in index:
                    index[name] = "the tar has several members of this name; pack the audio again"
                elif member.islnk() and (target := posixpath.normpath(member.linkname)) in index:
                    index[name] = index[target]
                elif member.isreg() and not member.issparse():
                    index[name] = member.offset_data, member.size
                else:
                    index[name] = "the member is not a plain file"
    except tarfile.TarError as error:
        return f"not a whole, uncompressed tar ({error})"
    return index
