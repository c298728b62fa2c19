"""A file is written beside its place under a hidden name, and gets its own by one rename."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
import time
from hashlib import sha256

from .stamps import NO_STAMP, stamp_of, telltale_time
from .survey import UNFINISHED
from .tree import OPEN_FLAGS, Tree
from .wire import Bytes

if sys.platform != "win32":
    import fcntl

RESUMABLE = ".resume"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LOCK_POLL_SECONDS = 0.05
_TRIES = 10


def partial_name(name: str) -> str:
    """The same in every run, which is how the next one resumes."""
    return f"{UNFINISHED}{sha256(os.fsencode(name)).hexdigest()[:24]}{RESUMABLE}"


def private_name() -> str:
    return UNFINISHED + os.urandom(8).hex()


def write_all(fd: int, content: Bytes) -> None:
    while (written := os.write(fd, content)) < len(content):
        content = memoryview(content)[written:]


def set_executable(place: str, executable: bool) -> None:
    mode = stat.S_IMODE(os.stat(place).st_mode)
    if executable != bool(mode & stat.S_IXUSR):
        os.chmod(place, mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)


def publish(temporary: str, place: str) -> int:
    """Returns the new file's stamp."""
    telltale = telltale_time()
    try:  # noqa: SIM105  (suppress() costs as much as the call)
        os.utime(temporary, ns=(telltale, telltale))
    except PermissionError:
        pass  # On an SMB share, all files are somebody else's.
    os.replace(temporary, place)
    status = os.lstat(place)
    return stamp_of(status) if status.st_mtime_ns == telltale else NO_STAMP


def write_small(place: str, content: Bytes, executable: bool, hidden_name: str) -> int:
    temporary = place[: place.rindex(os.sep) + 1] + hidden_name
    tries = _TRIES
    while True:
        try:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL | OPEN_FLAGS, 0o777 if executable else 0o666)
            try:
                write_all(fd, content)
            finally:
                os.close(fd)
            return publish(temporary, place)
        except OSError as error:
            discard(temporary)
            # Another transfer may have taken it for the leftover of a killed one.
            tries -= 1
            if error.errno != errno.ENOENT or not tries:
                raise OSError(error.errno, error.strerror, place) from None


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
