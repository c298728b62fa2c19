"""The lines of a pod's log as the kubelet sends them: a time, the agent's [prefix], and the text."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from io import BytesIO
from itertools import groupby, islice

from urllib3 import BaseHTTPResponse

from paddlecrew.agent.logs.output import LINE_COUNT

from .lines import AGENT, LogLine

_BLOCK_BYTES = 2**16
_TIME = rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:\d\d)"
_STAMP = re.compile(_TIME)
# The kubelet reports its troubles in the log, with no time.
_HEAD = re.compile(rb"(?:%s )?(?:\[(?P<source>%s|[a-z]+-\d+)\] )?" % (_TIME, AGENT.encode()))
_COUNT = re.compile(rb"(?:%s )?%s(?P<count>\d+)$" % (_TIME, re.escape(LINE_COUNT)))


class LineCounter:
    """Takes the agent's counts of lines out of a pod's log, and tells from them how many lines never came."""

    def __init__(self, from_start: bool) -> None:
        self._seen = 0 if from_start else None

    def check(self, block: list[bytes]) -> tuple[list[bytes], int]:
        lines, missing, seen = [], 0, self._seen
        for line in block:
            if (count := count_in(line)) is None:
                lines.append(line)
                seen = None if seen is None else seen + 1
            else:
                missing, seen = missing + (0 if seen is None else max(0, count - seen)), count
        self._seen = seen
        return lines, missing


def count_in(line: bytes) -> int | None:
    found = _COUNT.match(line) if LINE_COUNT in line else None
    return int(found["count"]) if found else None


class Cursor:
    """How far a pod's log has been read. The API resumes only at a whole second, so some lines come again."""

    def __init__(self) -> None:
        self.stamp, self._seen = b"", 0

    def fresh(self, blocks: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
        """Only the ends of a block are looked at, as a log may have millions of lines."""
        repeats = self._seen
        for block in blocks:
            start = 0
            while repeats and start < len(block) and (stamp := stamp_of(block[start])) <= self.stamp:
                repeats -= stamp == self.stamp
                start += 1
            if lines := block[start:]:
                repeats = 0
                for stamp, same in islice(groupby(filter(None, map(stamp_of, reversed(lines)))), 1):
                    self.stamp, self._seen = stamp, len(list(same)) + (self._seen if stamp == self.stamp else 0)
                yield lines


def blocks_of(log: BaseHTTPResponse, keep_unfinished: bool) -> Iterator[list[bytes]]:
    """The lines, with their ends, in blocks as they arrive."""
    rest = b""
    while chunk := log.read1(_BLOCK_BYTES):
        lines = BytesIO(rest + chunk).readlines()
        rest = b"" if chunk.endswith(b"\n") else lines.pop()
        yield lines
    if rest and keep_unfinished:
        yield [rest + b"\n"]


def stamp_of(line: bytes) -> bytes:
    """In UTC, where a node writes its own zone's time."""
    if not (found := _STAMP.match(line)):
        return b""
    second, fraction, zone = found.groups(b"")
    if zone != b"Z":
        second = datetime.fromisoformat((second + zone).decode()).astimezone(timezone.utc).isoformat()[:19].encode()
    return second + fraction


def source_of(line: bytes) -> str:
    head = _HEAD.match(line)
    return head["source"].decode() if head and head["source"] else AGENT


def parse(line: bytes) -> LogLine:
    head = _HEAD.match(line)
    assert head
    return LogLine((head["source"] or b"").decode() or AGENT, line[head.end() : -1].decode(errors="replace"))


def last_of_each_rank(lines: Iterable[bytes], count: int) -> list[bytes]:
    last: dict[str, deque[tuple[int, bytes]]] = defaultdict(lambda: deque(maxlen=count))
    for entry in enumerate(lines):
        last[source_of(entry[1])].append(entry)
    notes = last.pop(AGENT, deque())
    kept = sorted(entry for entries in last.values() for entry in entries)
    return [line for _, line in sorted(kept + [note for note in notes if not kept or note > kept[0]])]
