"""The folder that an end may touch. Every path goes through here, and none leads out of it."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from paddlecrew.errors import ConflictError, InvalidError, NotFoundError, PaddlecrewError

THE_VOLUME = "the volume"
_DEEPEST = 256
_NOT_IN_NAMES = frozenset("/\0" + ("\\:" if os.name == "nt" else ""))
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
# Opening a FIFO would wait for its writer.
OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0) | _NO_FOLLOW


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def check_name(name: str) -> str:
    if name in ("", ".", "..") or not _NOT_IN_NAMES.isdisjoint(name):
        raise InvalidError(f"{name!r} cannot be the name of a file")
    return name


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class OutsideError(InvalidError):
    """A link leads out of the tree."""


class Tree:
    """Paths are relative, with / between names, and "" is the root.

    Long work calls `pulse` often, with the number of bytes that it has dealt with since.
    """

    def __init__(self, root: str, label: str, pulse: Callable[[int], None], confined: bool = True) -> None:
        self.root, self.label, self.pulse = os.path.realpath(root), label, pulse
        self._confined = confined
        self._folders = {"": _refreshed(self.root)}

    def place(self, path: str) -> str:
        """Where the name itself is, even if it is a link."""
        if not path:
            return self.root
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            if path.count("/") > _DEEPEST:
                raise InvalidError(f"{path[:80]}... is over {_DEEPEST} folders deep")
            self._folders[folder] = _refreshed(self.target(folder))
        return self._folders[folder] + os.sep + check_name(name)

    def target(self, path: str) -> str:
        """Where the name leads."""
        place = self.place(path)
        if not os.path.islink(place):
            return place
        target = os.path.realpath(place)
        if self._confined and not is_within(target, self.root):
            raise OutsideError(f"{path} is a link that leads out of {self.label}")
        return target

    def open(self, path: str) -> tuple[int, os.stat_result]:
        """A regular file, to read."""
        try:
            fd = os.open(self.place(path) if _NO_FOLLOW else self.target(path), os.O_RDONLY | OPEN_FLAGS)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            fd = os.open(self.target(path), os.O_RDONLY | OPEN_FLAGS)
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            os.close(fd)
            raise InvalidError(f"{path or '.'} is not a file")
        return fd, status

    def explain(self, error: OSError) -> PaddlecrewError:
        place = str(error.filename2 or error.filename or "")
        ours = self.label == THE_VOLUME
        path = os.path.relpath(place, self.root) if ours and place else place or self.label
        where = f"{path} on the volume" if ours and place else path
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "remove something from it, or enlarge the claim" if ours else "make room"
            return PaddlecrewError(
                f"{self.label if ours else 'the disk'} is full, at {path}; {advice}, and run this again"
            )
        if error.errno == errno.ENOENT:
            return NotFoundError(f"{path} is not on the volume" if ours else f"{path} does not exist")
        if error.errno in (errno.EACCES, errno.EPERM) and ours:
            return PaddlecrewError(f"{where} is closed to user {os.getuid()}, whom jobs run as; have its owner open it")
        in_the_way = error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR, errno.EISDIR)
        return (ConflictError if in_the_way else PaddlecrewError)(f"{where}: {error.strerror}")


def _refreshed(folder: str) -> str:
    """NFS remembers for a minute that a name is missing. Opening its folder asks the server."""
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | OPEN_FLAGS | getattr(os, "O_DIRECTORY", 0)))
    return folder


def read_up_to(fd: int, size: int) -> bytes:
    """Shorter only at the end of the file."""
    content = os.read(fd, size)
    while len(content) < size and (more := os.read(fd, size - len(content))):
        content += more
    return content
