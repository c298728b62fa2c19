"""A file is written beside its place under a hidden name, and gets its own by one rename."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
import time
from collections.abc import Sequence
from hashlib import sha256

from .scanning import UNFINISHED
from .stamps import NO_STAMP, backdated_time, stamp_of
from .tree import OPEN_FLAGS, Tree
from .wire import Bytes

if sys.platform != "win32":
    import fcntl

RESUMABLE, DRAFT = ".resume", ".draft"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LOCK_POLL_SECONDS = 0.05
_TRIES = 10
# For a larger one the page cache takes large pieces of memory, which a virtual machine is slow to provide.
_LARGEST_WRITE = 128 << 10


def partial_name(name: str, suffix: str = RESUMABLE) -> str:
    """The same in every run, which is how the next one resumes."""
    return f"{UNFINISHED}{sha256(os.fsencode(name)).hexdigest()[:24]}{suffix}"


def private_name() -> str:
    return UNFINISHED + os.urandom(8).hex()


def write_all(fd: int, content: Bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(fd, rest[:_LARGEST_WRITE]) :]


def set_executable(place: str, executable: bool) -> None:
    mode = stat.S_IMODE(os.stat(place).st_mode)
    if executable != bool(mode & stat.S_IXUSR):
        os.chmod(place, mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)


def publish(temporary: str, place: str) -> int:
    """Returns the new file's stamp."""
    telltale = backdated_time()
    try:  # noqa: SIM105  (suppress() costs as much as the call)
        os.utime(temporary, ns=(telltale, telltale))
    except PermissionError:
        pass  # On an SMB share, all files are somebody else's.
    os.replace(temporary, place)
    status = os.lstat(place)
    return stamp_of(status) if status.st_mtime_ns == telltale else NO_STAMP


def write_hidden(place: str, content: Bytes, executable: bool) -> int:
    """A new file, which is whole or gone when this returns. Returns its stamp."""
    try:
        # Ctrl-C is raised just as a call returns, and so most often just after this one has made the file.
        fd = os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL | OPEN_FLAGS, 0o777 if executable else 0o666)
        try:
            write_all(fd, content)
            return stamp_of(os.fstat(fd))
        finally:
            os.close(fd)
    except FileExistsError:
        raise
    except BaseException:
        discard(place)
        raise


def write_small(place: str, content: Bytes, executable: bool, temporary: str) -> int:
    tries = _TRIES
    while True:
        try:
            write_hidden(temporary, content, executable)
            return publish(temporary, place)
        except OSError as error:
            discard(temporary)
            # Another transfer may have taken it for the leftover of a killed one.
            tries -= 1
            if error.errno != errno.ENOENT or not tries:
                raise


def remove_all(tree: Tree, places: Sequence[str]) -> None:
    """With all that is in them. A link goes, and never what it leads to."""
    pending = [(place, False) for place in places]
    while pending:
        place, emptied = pending.pop()
        with contextlib.suppress(FileNotFoundError):
            if emptied:
                os.rmdir(place)
            elif stat.S_ISDIR(os.lstat(place).st_mode):
                pending += [(place, True), *((os.path.join(place, name), False) for name in os.listdir(place))]
            else:
                os.unlink(place)
        tree.pulse(0)


def discard(temporary: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(temporary)


def open_partial(tree: Tree, place: str) -> tuple[int, str]:
    """What earlier runs have left of a large file, to us alone. It waits for a transfer that is at work on it."""
    folder, name = os.path.split(place)
    temporary = os.path.join(folder, partial_name(name))
    while True:
        fd = os.open(temporary, os.O_RDWR | os.O_CREAT | OPEN_FLAGS, 0o666)
        if locked := try_lock(fd, temporary):
            return fd, temporary
        os.close(fd)
        if locked is None:
            # Without locks, sharing is not safe, and so there is no resuming.
            discard(temporary)
            temporary = os.path.join(folder, private_name())
            return os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL | OPEN_FLAGS, 0o666), temporary
        tree.pulse(0)
        time.sleep(_LOCK_POLL_SECONDS)


def try_lock(fd: int, place: str) -> bool | None:
    """None where there are no locks."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have given the file its real name.
        return os.path.samestat(os.fstat(fd), os.lstat(place))
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return None
        raise


def lock_folder(place: str) -> int | None:
    """None if another has it. An empty one that cannot be locked at all, as on NFS or Windows, is removed."""
    locked, fd = None, None
    with contextlib.suppress(OSError):
        fd = os.open(place, os.O_RDONLY | OPEN_FLAGS)
        locked = try_lock(fd, place)
    if locked:
        return fd
    if fd is not None:
        os.close(fd)
    if locked is None:
        with contextlib.suppress(OSError):
            os.rmdir(place)
    return None
