"""Reads the ranks' log.txt files, one rank after another, and follows them by their sizes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

from .connection import Json
from .data import Data
from .errors import NotFoundError, UnreachableError
from .jobs import Jobs, is_finished
from .loglines import LogLine, Wish
from .outputs import Folder
from .places import open_data, rank_order

CHUNK_BYTES = 2**22
_TAIL_BYTES = 2**14
_POLL_SECONDS = 1
_LONGEST_LINE = 2**20
# Progress bars end their lines with a bare carriage return. One at the very end may yet get its line feed.
_LINE_END = re.compile(rb"\r?\n|\r(?!\Z)")
_LOG_FILE = re.compile(r"([a-z]+-\d+)/log\.txt")


class Splitter:
    """Gives the same lines however the bytes are cut."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes) -> list[str]:
        *lines, self._rest = _LINE_END.split(self._rest + chunk)
        whole = [line.decode(errors="replace") for line in lines]
        return whole + self.flush() if len(self._rest) > _LONGEST_LINE else whole

    def flush(self) -> list[str]:
        rest, self._rest = self._rest, b""
        return [rest.removesuffix(b"\r").decode(errors="replace")] if rest else []


def volume_logs(jobs: Jobs, folder: Folder, wish: Wish, job: Json | None) -> Iterator[LogLine]:
    offsets: dict[str, int] = {}
    splitters: dict[str, Splitter] = {}
    tail = wish.tail
    with open_data(jobs.connection, folder.claim) as data:
        while True:
            last = not (wish.follow and job) or _has_ended(jobs, job or {})
            for rank, size in _sizes(data, folder, wish).items():
                path, splitter = f"{folder.path}/logs/{rank}/log.txt", splitters.setdefault(rank, Splitter())
                if tail is not None:
                    text, offsets[rank] = _tail(data, path, size, tail)
                    yield from (LogLine(rank, line) for line in splitter.feed(text))
                # NFS may list a size that is a minute old. A tail has just read to the end.
                more = tail is None and (last or offsets.get(rank, 0) < size)
                while more:
                    chunk = data.read(path, offsets.get(rank, 0), CHUNK_BYTES)
                    offsets[rank], more = offsets.get(rank, 0) + len(chunk), len(chunk) == CHUNK_BYTES
                    yield from (LogLine(rank, line) for line in splitter.feed(chunk))
                if last:
                    yield from (LogLine(rank, line) for line in splitter.flush())
            if last:
                return
            tail = None
            time.sleep(_POLL_SECONDS)


def _tail(data: Data, path: str, size: int, count: int) -> tuple[bytes, int]:
    """The last lines, and where they end. Mostly it takes one request, which matters with hundreds of ranks."""
    length = _TAIL_BYTES
    while True:
        start = max(0, size - length)
        text = data.read(path, start)
        # Where each line but the first begins, and where the last one ends.
        bounds = [*(end.end() for end in _LINE_END.finditer(text) if end.end() < len(text)), len(text)]
        if len(bounds) > count or not start:
            return text[bounds[-count - 1] if len(bounds) > count else 0 :], start + len(text)
        length *= 4


def _sizes(data: Data, folder: Folder, wish: Wish) -> dict[str, int]:
    one = "" if wish.rank is None else f"{wish.role}-{wish.rank}/"
    try:
        entries = data.ls(f"{folder.path}/logs/{one}", recursive=True)
    except NotFoundError:
        return {}
    sizes = {found[1]: entry.size for entry in entries if (found := _LOG_FILE.fullmatch(one + entry.path))}
    return {rank: sizes[rank] for rank in sorted(filter(wish.covers, sizes), key=rank_order)}


def _has_ended(jobs: Jobs, job: Json) -> bool:
    try:
        with suppress(UnreachableError):
            now = jobs.get(job["metadata"]["name"])
            return is_finished(now) or now["metadata"]["uid"] != job["metadata"]["uid"]
    except NotFoundError:
        return True
    return False
