"""One prepare step at a time, across nodes.

flock holds on one node only on some volumes, and on SMB it bars others from the file. So the lock is a file that is
created exclusively, and that its holder keeps rewriting. The file of a holder that died is never removed, since two
that both found it dead could then remove each other's. It is marked, and from then on the next number is the lock.
"""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable

# A holder is dead after this many polls with no heartbeat. They are counted, so that an outage of the volume is not.
POLL_SECONDS, SILENT_POLLS = 0.25, 120
# SMB refuses to remove a file that another has open, and to create one whose removal is under way.
_TRIES = 8


@contextmanager
def locked(path: Path, waiting_for: str) -> Iterator[None]:
    """The lock's files are named as `path`, with a suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = _take(path, waiting_for)
    try:
        with repeating(4 * POLL_SECONDS, lambda: _write_heartbeat(lock)):
            yield
    finally:
        _release(lock)


@contextmanager
def repeating(seconds: float, heartbeat: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            heartbeat()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _take(path: Path, waiting_for: str) -> Path:
    numbered = (path.with_name(f"{path.name}.lock-{number}") for number in itertools.count())
    lock, told, refusals = next(numbered), False, 0
    while True:
        if _mark_of(lock).exists():
            lock = next(numbered)
            continue
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            _write_heartbeat(lock)
            return lock
        except FileExistsError:
            refusals = 0
        except OSError:
            refusals += 1
            if refusals == _TRIES:
                raise
            time.sleep(POLL_SECONDS)
            continue
        if not told:
            print(f"waiting for another job, which {waiting_for}")
            told = True
        if _is_abandoned(lock):
            _mark_of(lock).touch()
            lock = next(numbered)


def _is_abandoned(lock: Path) -> bool:
    """False at the holder's first sign of life, and when it lets go."""
    words = _read(lock)
    home, _, rest = (words or "").partition(" ")
    # An earlier attempt in this very container needs no waiting for.
    has_ended = bool(home) and home == _home() and not os.path.exists(f"/proc/{rest.partition(' ')[0]}")
    for _ in range(1 if has_ended else SILENT_POLLS):
        time.sleep(POLL_SECONDS)
        if words is None or _read(lock) != words:
            return False
    return True


def _write_heartbeat(lock: Path) -> None:
    """Closing sends the words to the volume's server, and opening makes a reader fetch them."""
    with suppress(OSError), open(lock, "r+") as file:
        file.write(f"{_home()} {os.getpid()} {os.urandom(8).hex()}")


def _read(lock: Path) -> str | None:
    try:
        return lock.read_text(errors="replace")
    except FileNotFoundError:
        return None
    except OSError:
        return ""


def _release(lock: Path) -> None:
    for _ in range(_TRIES):
        with suppress(OSError):
            if not _mark_of(lock).exists():
                lock.unlink(missing_ok=True)
            return
        time.sleep(POLL_SECONDS)


def _mark_of(lock: Path) -> Path:
    return lock.with_name(f"{lock.name}.dead")


def _home() -> str:
    """Where this process's number means this process."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
