"""Reads the ranks' log.txt files, one rank after another, and follows them by their sizes."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from paddlecrew.agent.logs.log_file import CUT_NAME, LOG_NAME, Cut
from paddlecrew.agent.logs.terminal import Terminal
from paddlecrew.api.job import TrainingJob
from paddlecrew.client.data import Data
from paddlecrew.client.errors import NotFoundError, UnreachableError
from paddlecrew.client.jobs.output_folder import Folder
from paddlecrew.client.jobs.resource import Jobs

from .lines import LogLine, LogQuery

CHUNK_BYTES = 2**22
_TAIL_BYTES = 2**14
_POLL_SECONDS = 1
# A longer one comes in pieces, so that no log needs more memory than another.
_LONGEST_LINE = 2**20
_FEED_BYTES = 2**18
_REREADS = 3
_LINE_END = re.compile(rb"[\r\n]")
_LOG_FILE = re.compile(rf"([a-z]+-\d+)/{re.escape(LOG_NAME)}")


class Splitter:
    """Gives the lines of a file that comes in chunks, as the agent gives them to the pod's log."""

    def __init__(self) -> None:
        self._terminal = Terminal(_LONGEST_LINE)

    def feed(self, chunk: bytes, now: float = 0, last: bool = False) -> Iterator[str]:
        for start in range(0, len(chunk) or 1, _FEED_BYTES):
            end = start + _FEED_BYTES
            yield from _decode(self._terminal.feed(chunk[start:end], now, last and end >= len(chunk)))

    def pause(self, now: float, show_bars: bool) -> list[str]:
        return _decode(self._terminal.pause(now, show_bars))


def _decode(lines: bytes) -> list[str]:
    return lines.decode(errors="replace").split("\n")[:-1]


class _RankLog:
    """`is_live` says that its agent may drop the middle of the file at any time, which moves what follows."""

    def __init__(self, data: Data, folder: str, is_live: bool) -> None:
        self._data, self._folder, self._is_live = data, folder, is_live
        self._path, self.splitter = f"{folder}/{LOG_NAME}", Splitter()
        self._cut: Cut | None = None
        self.offset = 0

    def further(self, now: float, last: bool) -> Iterator[str]:
        more = True
        while more:
            chunk = self._next_chunk(last)
            self.offset, more = self.offset + len(chunk), len(chunk) == CHUNK_BYTES
            yield from self.splitter.feed(chunk, now, last and not more)

    def tail(self, size: int, count: int, last: bool) -> Iterator[str]:
        """Mostly it takes one request, which matters with hundreds of ranks."""
        self._cut = None if last else self._stored_cut()
        length = _TAIL_BYTES
        while True:
            start = max(0, size - length)
            # What is too much to hold is read twice: to count its lines, and to give the last.
            held = list(self._lines_from(start, None, last)) if length <= _FEED_BYTES else None
            found = sum(1 for _ in self._lines_from(start, None, last)) if held is None else len(held)
            # The first line may lack its start.
            if found > count or not start or not count:
                lines = self._lines_from(start, self.offset, last) if held is None else held
                return islice(lines, max(0, found - count), None)
            length *= 4

    def _lines_from(self, start: int, end: int | None, last: bool) -> Iterator[str]:
        self.splitter, self.offset, more = Splitter(), start, True
        while more:
            limit = CHUNK_BYTES if end is None else min(CHUNK_BYTES, end - self.offset)
            chunk = self._data.read(self._path, self.offset, limit)
            # Half a control code would upset the lines after it.
            first_end = _LINE_END.search(chunk, 0, _TAIL_BYTES) if self.offset == start > 0 else None
            self.offset, more = self.offset + len(chunk), len(chunk) == CHUNK_BYTES
            yield from self.splitter.feed(chunk[first_end.start() if first_end else 0 :], last=last and not more)
        yield from () if last else self.splitter.pause(0, show_bars=True)

    def _next_chunk(self, last: bool) -> bytes:
        for rereads_left in reversed(range(_REREADS)):
            chunk = self._data.read(self._path, self.offset, CHUNK_BYTES)
            is_all = last and not self.offset and len(chunk) < CHUNK_BYTES
            if not self._is_live or is_all or (cut := self._stored_cut()) in (None, self._cut):
                return chunk
            assert cut
            self.offset, self._cut = cut.find(self.offset, self._cut), cut
            # A flood may be cut faster than we can ask. The note on what is dropped never moves.
            self.offset = self.offset if rereads_left else min(self.offset, cut.at)
        return self._data.read(self._path, self.offset, CHUNK_BYTES)

    def _stored_cut(self) -> Cut | None:
        path = f"{self._folder}/{CUT_NAME}"
        return Cut.parse(self._data.read(path)) if self._data.exists(path) else None


def volume_logs(jobs: Jobs, folder: Folder, log_query: LogQuery, job: TrainingJob | None) -> Iterator[LogLine]:
    logs: dict[str, _RankLog] = {}
    first, began_at, now = True, time.monotonic(), 0.0
    with Data(jobs.connection, folder.claim) as data:
        while True:
            last = not log_query.follow or not job or _has_ended(jobs, job)
            for rank, size in _sizes(data, folder, log_query).items():
                if rank not in logs:
                    logs[rank] = _RankLog(data, f"{folder.path}/logs/{rank}", not (job and job.status.finished))
                log = logs[rank]
                if first and log_query.tail is not None:
                    yield from _of(rank, log.tail(size, log_query.tail, last))
                    continue
                # NFS may list a size that is a minute old.
                if last or log.offset != size:
                    yield from _of(rank, log.further(now, last))
                if not last:
                    yield from _of(rank, log.splitter.pause(now, show_bars=first))
            if last:
                return
            time.sleep(_POLL_SECONDS)
            first, now = False, time.monotonic() - began_at


def _of(rank: str, lines: Iterable[str]) -> Iterator[LogLine]:
    return (LogLine(rank, line) for line in lines)


def _sizes(data: Data, folder: Folder, log_query: LogQuery) -> dict[str, int]:
    one = "" if log_query.rank is None else f"{log_query.role}-{log_query.rank}/"
    try:
        entries = data.ls(f"{folder.path}/logs/{one}", recursive=True)
    except NotFoundError:
        return {}
    sizes = {found[1]: entry.size for entry in entries if (found := _LOG_FILE.fullmatch(one + entry.path))}
    return {rank: sizes[rank] for rank in sorted(filter(log_query.covers, sizes), key=_rank_order)}


def _rank_order(name: str) -> tuple[str, int]:
    role, _, number = name.rpartition("-")
    return role, int(number)


def _has_ended(jobs: Jobs, job: TrainingJob) -> bool:
    try:
        with suppress(UnreachableError):
            now = jobs.get(job.metadata.name)
            return now.status.finished or now.metadata.uid != job.metadata.uid
    except NotFoundError:
        return True
    return False
