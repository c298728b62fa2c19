"""A rank's log.txt on the volume. Once it outgrows its share, it keeps its start and its latest lines."""

from __future__ import annotations

import errno
import json
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Callable, NamedTuple

LOG_NAME, CUT_NAME, HISTORY_NAME = "log.txt", "log.cut", "progress.jsonl"
# Reasons in status.warnings.
SHORTENED, NOT_WRITTEN = "LogShortened", "LogNotWritten"
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

# A job's logs get this part of the free space, and never more than the limit.
_PART, _JOB_BYTES = 10, 8 << 30
_LEAST_ROOM = 4096
_MARK, _FLUSH_SECONDS = ".open-", 1
# So much is held in memory during a cut, and so much may be written between two looks at the volume.
_MOST_MOVED = _MEASURE_BYTES = 1 << 20


class Cut(NamedTuple):
    """Where a log's start ends, and where it resumes after the note on the bytes that were dropped there."""

    at: int
    resumes: int
    dropped: int

    @classmethod
    def parse(cls, text: bytes) -> Cut | None:
        with suppress(ValueError, TypeError):
            return cls(*map(int, json.loads(text)))
        return None

    def find(self, offset: int, before: Cut | None) -> int:
        """Where an offset of the file as it was before is now. For one that was dropped, that is the note."""
        if before and offset > before.at:
            offset = before.at + before.dropped + offset - before.resumes if offset >= before.resumes else before.at
        if offset < self.at + self.dropped:
            return min(offset, self.at)
        return offset - self.at - self.dropped + self.resumes


class LogFile:
    """The start and the latest lines each get `_room` bytes. Only the latter ever give way."""

    def __init__(self, folder: Path, attempt: int, warn: Callable[[str, str], None]) -> None:
        self._folder, self._warn = folder, warn
        self._mark = _take_over(folder, warn)
        self._fd = os.open(folder / LOG_NAME, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        self._size = os.fstat(self._fd).st_size
        self._cut = self._stored_cut()
        self._room, self._ceiling = _LEAST_ROOM, _JOB_BYTES
        self._unmeasured = self._size
        self._pending, self._lost = b"", 0
        self._unflushed, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._flush_often, args=(os.dup(self._fd),), daemon=True).start()
        if self._size:
            self.write(f"\n--- attempt {attempt} ---\n".encode())

    def write(self, chunk: bytes) -> None:
        """It raises nothing, as the rank's output must flow whatever becomes of the volume."""
        note = _note(self._lost, "could not be written") if self._lost else b""
        try:
            try:
                self._write(note + chunk)
            except OSError as error:
                if not self._give_room_back(error):
                    raise
            self._lost = 0
        except OSError as error:
            self._lost += min(len(chunk), len(self._pending))
            self._warn(NOT_WRITTEN, f"has output that is missing from its {LOG_NAME}: {error.strerror}")

    def close(self) -> None:
        if self._lost:
            self.write(b"")
        self._closed.set()
        self._unflushed.set()
        with suppress(OSError):
            os.close(self._fd)
            self._mark.unlink()

    def _flush_often(self, fd: int) -> None:
        """A node keeps what it writes to NFS for half a minute, and the last lines before its end matter most."""
        while self._unflushed.wait() and not self._closed.is_set():
            self._unflushed.clear()
            with suppress(OSError):
                os.fdatasync(fd)
            self._closed.wait(_FLUSH_SECONDS)
        with suppress(OSError):
            os.close(fd)

    def _stored_cut(self) -> Cut | None:
        with suppress(OSError):
            cut = Cut.parse((self._folder / CUT_NAME).read_bytes())
            if cut and 0 <= cut.at <= cut.resumes <= self._size:
                return cut
            (self._folder / CUT_NAME).unlink()  # Somebody has removed or emptied its log.
        return None

    def _write(self, chunk: bytes) -> None:
        self._pending = chunk
        self._unmeasured += len(chunk)
        if self._unmeasured > min(max(self._room // 8, _LEAST_ROOM), _MEASURE_BYTES):
            self._measure()
        if not self._cut and self._size + len(chunk) > self._room:
            fitting = chunk[: max(0, self._room - self._size)]
            self._append(fitting.rfind(b"\n") + 1)
            # It is fixed once, or each attempt would add a start of its own.
            self._record(Cut(self._size, self._size, 0))
        if self._cut and self._size + len(self._pending) - self._cut.resumes > self._room:
            self._drop_from(self._cut.at)
        self._append(len(self._pending))

    def _measure(self) -> None:
        """The free space falls as any log grows, so ranks and jobs that know nothing of each other cannot use it up."""
        self._unmeasured, self._size = 0, os.fstat(self._fd).st_size
        budget, ranks, free = _JOB_BYTES, 1, self._free_bytes()
        with suppress(OSError):
            ranks = len(os.listdir(self._folder.parent))
        if free is not None:
            budget = min(budget, free // _PART)
        # In most programs the first rank speaks for all.
        share = budget // 2 // (1 if self._folder.name == "trainer-0" else max(1, ranks - 1))
        self._room = max(_LEAST_ROOM, min(share // 2, self._ceiling))

    def _free_bytes(self) -> int | None:
        with suppress(OSError):
            volume = os.statvfs(self._folder)
            # An object store may report no size at all.
            return volume.f_bavail * volume.f_frsize if volume.f_blocks else None
        return None

    def _give_room_back(self, error: OSError) -> bool:
        """A quota that the free space does not show is known only once it is met, and the log may be what met it."""
        free = self._free_bytes()
        is_quota = error.errno in (errno.ENOSPC, errno.EDQUOT) and (free is None or free > self._size)
        self._size = os.fstat(self._fd).st_size
        room = self._size // _PART // 2
        if not is_quota or room < _LEAST_ROOM:
            return False
        self._room = self._ceiling = room
        self._drop_from(min(room, self._cut.at) if self._cut else room)
        self._append(len(self._pending))
        return True

    def _drop_from(self, at: int) -> None:
        """Leaves the latest lines pending. A reader always finds the file as the stored cut says, or shorter."""
        self._size = os.fstat(self._fd).st_size
        old = self._cut or Cut(at, at, 0)
        kept = min(self._room // 2, _MOST_MOVED)
        start = max(old.resumes, self._size - kept)
        latest = (os.pread(self._fd, kept, start) + self._pending)[-kept:]
        latest = latest[latest.find(b"\n", 0, -1) + 1 :].lstrip(CONTINUATION_BYTES)
        whole = old.at + old.dropped + max(0, self._size - old.resumes) + len(self._pending)
        at = min(at, self._size)
        dropped = whole - at - len(latest)
        note = _note(dropped, "were dropped here, so that logs do not fill the volume")
        os.ftruncate(self._fd, at)
        self._size, self._pending = at, note + latest
        self._record(Cut(at, at + len(note), dropped))
        self._warn(SHORTENED, f"prints more than its {LOG_NAME} may hold, which keeps the start and the latest lines")

    def _record(self, cut: Cut) -> None:
        self._cut, draft = cut, self._folder / f".{CUT_NAME}"
        with suppress(OSError):
            draft.write_text(json.dumps(cut))
            draft.replace(self._folder / CUT_NAME)

    def _append(self, count: int) -> None:
        while count:
            written = os.write(self._fd, self._pending[:count])
            self._size, self._pending, count = self._size + written, self._pending[written:], count - written
        self._unflushed.set()


def _take_over(folder: Path, warn: Callable[[str, str], None]) -> Path:
    """Returns a mark to remove once the log is closed.

    A writer that has left its mark may be on a node that was cut off. When that returns, it writes what it still holds
    at the place where the file once ended. So the files go on as copies, which it does not have open.
    """
    if marks := list(folder.glob(f"{_MARK}*")):
        for path in filter(Path.exists, (folder / LOG_NAME, folder / HISTORY_NAME)):
            copy = folder / f".{path.name}.copy"
            try:
                shutil.copyfile(path, copy)
                copy.replace(path)
            except OSError as error:
                copy.unlink(missing_ok=True)
                aside = path.replace(folder / f"{path.name}.{os.urandom(4).hex()}")
                warn(NOT_WRITTEN, f"has its earlier lines in {aside.name}, which could not be copied: {error.strerror}")
    for mark in marks:
        mark.unlink(missing_ok=True)
    mark = folder / f"{_MARK}{os.urandom(4).hex()}"
    mark.touch()
    return mark


def _note(size: int, fate: str) -> bytes:
    return f"\n--- paddlecrew: {size:,} bytes of output {fate} ---\n".encode()
