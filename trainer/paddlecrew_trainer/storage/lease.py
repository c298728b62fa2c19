"""A lease: a file by which a process shows to others, on any machine, that it is at work in a folder.

On some volumes a lock holds on one machine only, so a free lock proves nothing. The file therefore also names its
process, which settles the question for its neighbours, and is renewed all the time, which settles it for all others.
"""

import contextlib
import fcntl
import os
import secrets
import threading
import time
import zlib
from pathlib import Path

LEASE_SECONDS = 30.0
"""For a lease whose owner can safely be passed over, and which others wait for."""
LONG_LEASE_SECONDS = 24 * 3600.0
"""For a lease whose owner would lose files, and which nobody waits for."""

_NAME = "claim"
_RENEWALS_IN_A_LEASE = 30
_SECONDS_BETWEEN_LOOKS = 0.1


class Lease:
    def __init__(self, folder: Path, *, is_awaited: bool = True) -> None:
        self._pid = os.getpid()
        self.file = folder / "-".join([_NAME, *_identity(), secrets.token_hex(4)])
        self._stream = self.file.open("xb")
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(self._stream, fcntl.LOCK_EX)
        self._closed = threading.Event()
        lease = LEASE_SECONDS if is_awaited else LONG_LEASE_SECONDS
        threading.Thread(target=self._renew, args=(lease / _RENEWALS_IN_A_LEASE,), daemon=True).start()

    def close(self) -> None:
        if os.getpid() == self._pid:  # A forked child does not speak for its parent.
            self._closed.set()
            with contextlib.suppress(OSError):
                self._stream.close()
            with contextlib.suppress(OSError):
                self.file.unlink()

    def _renew(self, seconds: float) -> None:
        while not self._closed.wait(seconds):
            with contextlib.suppress(OSError):
                os.utime(self.file)


def lease_files(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.name.partition("-")[0] == _NAME and path.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_renewable(file: Path) -> bool:
    """A stored output folder may hold a lease that is only a lock."""
    return file.name != _NAME


def is_running(file: Path) -> bool | None:
    """What can be told of its process at once. None if nothing can."""
    if (verdict := _exists_here(file)) is not None:
        return verdict
    if is_locked(file, fcntl.LOCK_SH):
        return True
    return None if is_renewable(file) else False


def is_renewed(file: Path) -> bool:
    """Waits for the next renewal, or for a whole lease. It compares no clocks of different machines."""
    first, deadline = _renewed_at(file), time.monotonic() + LEASE_SECONDS
    while _exists_here(file) is not False:
        is_last_look = time.monotonic() > deadline
        if (latest := _renewed_at(file)) is None:
            return False
        if latest != first or is_last_look:
            return latest != first
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return False


def is_abandoned(file: Path) -> bool:
    if (running := is_running(file)) is not None:
        return not running
    return (renewed_at := _renewed_at(file)) is not None and time.time() - renewed_at > LONG_LEASE_SECONDS


def is_locked(file: Path, against: int) -> bool:
    try:
        # NFS grants an exclusive lock only on a file that is open for writing.
        with file.open("r+b" if against == fcntl.LOCK_EX else "rb") as stream:
            fcntl.flock(stream, against | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _renewed_at(file: Path) -> float | None:
    try:
        # Opening a file makes NFS ask its server, where a plain stat may answer from a cache.
        with file.open("rb") as stream:
            return os.fstat(stream.fileno()).st_mtime
    except OSError:
        return None


def _exists_here(file: Path) -> bool | None:
    """None if the lease's process is not one that this process could see."""
    parts, mine = file.name.split("-"), _identity()
    if len(parts) != 5 or not mine or parts[1] != mine[0]:
        return None
    return _start_time(parts[2]) == parts[3]


def _identity() -> list[str]:
    """Which processes this one can see, its own number among them, and when it began."""
    try:
        view = [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid"), os.getuid()]
        pid = os.readlink("/proc/self")
    except OSError:
        return []
    return [f"{zlib.crc32(str(view).encode()):08x}", pid, str(_start_time(pid))]


def _start_time(pid: str) -> str | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]
