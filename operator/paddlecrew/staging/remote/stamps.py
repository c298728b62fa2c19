"""A stamp is a number that cannot stay the same when a file's content changes.

Its evidence is ctime, which every write moves and no program can set. Where that evidence is weak, a file has no stamp,
and is read each time.
"""

from __future__ import annotations

import os
import time

NO_STAMP = 0
# A second write within the same tick of the file system's clock would leave ctime as it is.
_SETTLING_NS = 100_000_000
# FAT, sshfs and object stores keep round times, and give mtime for ctime.
_COARSE_NS = 10_000_000
# The longest tick of a clock that is fine enough for stamps.
TICK_SECONDS = _COARSE_NS / 1e9


def stamp_of(status: os.stat_result) -> int:
    # On Windows, ctime is the time of creation.
    if not status.st_ctime_ns % _COARSE_NS or not status.st_ino or os.name == "nt":
        return NO_STAMP
    return mark_of(status)


def mark_of(status: os.stat_result) -> int:
    """The best sign of a change that there is, however weak."""
    # Unlike that of text, the hash of integers is the same in every process.
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size))


def settled_before() -> int:
    """Only a file whose ctime is earlier than this may have a stamp before it is read."""
    return time.time_ns() - _SETTLING_NS


def backdated_time() -> int:
    """The mtime for a file that we write: in the past, so that a write in the same tick as ours changes the stamp."""
    return settled_before() // 1000 * 1000
