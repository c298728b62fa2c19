"""Reads the logs of a job's pods, in the order of their lines' times."""

import heapq
import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from tempfile import SpooledTemporaryFile
from typing import IO

from .connection import Json, path_of
from .errors import ForbiddenError, PaddlecrewError
from .jobs import Jobs, main_state, place_of
from .loglines import AGENT, LogLine, Wish

# Pods are read, and their lines put in order, so many at a time.
_BATCH = 32
_QUIET_SECONDS = 60
_TIME = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:\d\d)")
_PREFIX = re.compile(rf"\[({AGENT}|[a-z]+-\d+)\] ")

_log = logging.getLogger("paddlecrew")


class Cursor:
    """How far a pod's log has been read. The API resumes only at a whole second, so some lines come again."""

    def __init__(self) -> None:
        self.stamp, self._seen = b"", 0

    def fresh(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        last, repeats = self.stamp, self._seen
        for line in lines:
            stamp = _stamp(line)
            if repeats and stamp <= last:
                repeats -= stamp == last
                continue
            repeats = 0
            if stamp:
                self.stamp, self._seen = stamp, self._seen + 1 if stamp == self.stamp else 1
            yield line


class PodLogs:
    def __init__(self, jobs: Jobs, job: Json, wish: Wish) -> None:
        self._jobs, self._wish = jobs, wish
        self._cursors: dict[str, Cursor] = defaultdict(Cursor)
        trainer, status = job["spec"].get("trainer", {}), job.get("status", {})
        # A job that runs with fewer pods than it asked for gives its ranks to those that it has.
        self._ranks_move = "minReplicas" in trainer
        self._ranks_in_pod = trainer.get("processes") or (0 if trainer.get("gpu", 0) > 1 else 1)
        if not self._ranks_in_pod and status.get("replicas"):
            self._ranks_in_pod = status["ranks"]["total"] // status["replicas"]

    def wants(self, pod: Json) -> bool:
        (role, index), rank = place_of(pod), self._wish.rank
        if self._wish.role not in (None, role):
            return False
        if rank is None or role != "trainer":
            return rank in (None, index)
        return self._ranks_move or not self._ranks_in_pod or index == rank // self._ranks_in_pod

    def so_far(self, pods: list[Json]) -> Iterator[LogLine]:
        # A pod's status may not yet say that it has started.
        placed = [pod for pod in pods if self.wants(pod) and pod["spec"].get("nodeName")]
        for first in range(0, len(placed), _BATCH):
            with ThreadPoolExecutor(_BATCH) as pool, ExitStack() as stack:
                files = [stack.enter_context(file) for file in pool.map(self._fetch, placed[first : first + _BATCH])]
                yield from map(_parse, heapq.merge(*files, key=_stamp))

    def further(self, name: str, follow: bool) -> Iterator[LogLine]:
        """What has not been read of one pod."""
        return map(_parse, self._lines(name, follow))

    def _fetch(self, pod: Json) -> IO[bytes]:
        name = pod["metadata"]["name"]
        tail, file = self._wish.tail, SpooledTemporaryFile(2**20)  # noqa: SIM115 (the reader closes it)
        # The server can count for a pod of one rank. A few more make room for the agent's own last words.
        counted = tail + 5 if tail is not None and self._ranks_in_pod == 1 else None
        try:
            lines = self._lines(name, False, counted)
            for line in lines if tail is None else _last_of_each_rank(lines, tail):
                file.write(line if line.endswith(b"\n") else line + b"\n")
        except ForbiddenError:
            raise
        except PaddlecrewError as error:
            if has_log(pod):
                _log.warning("cannot read the log of %s (%s); try --from-volume", name, error)
        file.seek(0)
        return file

    def _lines(self, name: str, follow: bool, tail: int | None = None) -> Iterator[bytes]:
        cursor = self._cursors[name]
        since = cursor.stamp[:19].decode() + "Z" if cursor.stamp else None
        query = {"container": "main", "timestamps": "true", "follow": follow or None, "sinceTime": since}
        path = path_of("pods", self._jobs.namespace, name) + "/log"
        with self._jobs.connection.stream("GET", path, None, query | {"tailLines": tail}, "*/*", _QUIET_SECONDS) as log:
            # A line that was cut short comes whole the next time.
            lines = cursor.fresh(line for line in log if line.endswith(b"\n") or not self._wish.follow)
            yield from (line for line in lines if not self._wish.role or self._wish.covers(_parse(line).source))


def has_log(pod: Json) -> bool:
    return bool(main_state(pod).keys() & {"running", "terminated"})


def _stamp(line: bytes) -> bytes:
    """In UTC, where a node writes its own zone's time. The kubelet reports its troubles in the log, with no time."""
    if not (found := _TIME.match(line)):
        return b""
    second, fraction, zone = found.groups(b"")
    if zone != b"Z":
        second = datetime.fromisoformat((second + zone).decode()).astimezone(UTC).isoformat()[:19].encode()
    return second + fraction


def _parse(line: bytes) -> LogLine:
    text = (line.partition(b" ")[2] if _stamp(line) else line).decode(errors="replace").removesuffix("\n")
    prefix = _PREFIX.match(text)
    return LogLine(prefix[1], text[prefix.end() :]) if prefix else LogLine(AGENT, text)


def _last_of_each_rank(lines: Iterable[bytes], count: int) -> list[bytes]:
    last: dict[str, deque[tuple[int, bytes]]] = defaultdict(lambda: deque(maxlen=count))
    for number, line in enumerate(lines):
        last[_parse(line).source].append((number, line))
    notes = last.pop(AGENT, deque())
    kept = sorted(entry for entries in last.values() for entry in entries)
    return [line for _, line in sorted(kept + [note for note in notes if not kept or note > kept[0]])]
