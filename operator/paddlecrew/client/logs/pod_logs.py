"""Reads the logs of a job's pods, in the order of their lines' times."""

import heapq
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO

from urllib3 import BaseHTTPResponse

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.errors import ForbiddenError, InvalidError, PaddlecrewError
from paddlecrew.client.jobs.resource import is_spare, main_state, place_of
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests.labels import MAIN

from .kubelet_format import Cursor, LineCounter, blocks_of, count_in, last_of_each_rank, parse, source_of, stamp_of
from .lines import AGENT, LogLine, LogQuery

# Pods are read, and their lines put in order, so many at a time.
_BATCH = 32
# Python may have a warning to print before the agent's first line.
_START_BYTES = 2048
# For a kubelet to learn that a container has started.
_STATUS_LAG_SECONDS = 15

_log = logging.getLogger("paddlecrew")


class PodLogs:
    def __init__(self, connection: Connection, job: TrainingJob, log_query: LogQuery) -> None:
        self._connection, self._query = connection, log_query
        self._covers = cache(log_query.covers)
        self._cursors: dict[str, Cursor] = defaultdict(Cursor)
        self._tallies: dict[str, LineCounter] = defaultdict(lambda: LineCounter(from_start=True))
        trainer, status, ranks = job.spec.trainer, job.status, job.status.ranks
        self._ranks_began = bool(ranks.running or ranks.succeeded or ranks.failed)
        # A job that runs with fewer pods than it asked for gives its ranks to those that it has, or to a spare.
        self._ranks_move = bool(trainer.min_replicas or trainer.spares or status.gang.places)
        self._job = job
        self._ranks_in_pod = trainer.processes or (0 if trainer.gpu > 1 else 1)
        if not self._ranks_in_pod and status.replicas:
            self._ranks_in_pod = ranks.total // status.replicas

    def wants(self, pod: Json) -> bool:
        (role, index), rank = place_of(pod), self._query.rank
        if self._query.role not in (None, role):
            return False
        if rank is None or role != "trainer":
            return rank in (None, index)
        return self._ranks_move or not self._ranks_in_pod or index == rank // self._ranks_in_pod

    def lacking(self, pods: list[Json]) -> list[str]:
        """The pods whose node no longer has all that is asked for. It silently keeps only the last 10 MiB or so."""
        wanted = [pod for pod in pods if self.wants(pod) and has_log(pod) and not is_spare(self._job, pod)]
        with ThreadPoolExecutor(_BATCH) as pool:
            verdicts = list(pool.map(self._has_all, wanted))
        names = [pod["metadata"]["name"] for pod, has_all in zip(wanted, verdicts, strict=True) if not has_all]
        self._tallies.update((name, LineCounter(from_start=False)) for name in names)
        return names

    def _has_all(self, pod: Json) -> bool:
        name, tail = pod["metadata"]["name"], self._query.tail
        if tail == 0:
            return True
        try:
            with open_log(self._connection, name, limitBytes=_START_BYTES) as log:
                start = log.read().splitlines()
            if 0 in map(count_in, start) or not (start or self._ranks_began):
                return True
            if tail is None:
                return False
            with open_log(self._connection, name, tailLines=self._lines_for_tail()) as log:
                counts = Counter(map(source_of, chain.from_iterable(blocks_of(log, keep_unfinished=True))))
        except ForbiddenError:
            raise
        except PaddlecrewError:
            return False
        ranks = self._ranks_in_pod if self._query.rank is None and place_of(pod)[0] == "trainer" else 1
        full = [source for source, count in counts.items() if source != AGENT and self._covers(source) and count > tail]
        return len(full) >= max(1, ranks)

    def so_far(self, pods: list[Json]) -> Iterator[LogLine]:
        # A pod's status may not yet say that it has started.
        placed = [pod for pod in pods if self.wants(pod) and pod["spec"].get("nodeName")]
        for first in range(0, len(placed), _BATCH):
            with ThreadPoolExecutor(_BATCH) as pool, ExitStack() as stack:
                files = [stack.enter_context(file) for file in pool.map(self._fetch, placed[first : first + _BATCH])]
                yield from map(parse, heapq.merge(*files, key=stamp_of))

    def further(self, name: str, follow: bool) -> Iterator[LogLine]:
        """What has not been read of one pod."""
        return map(parse, chain.from_iterable(self._blocks(name, follow)))

    def _fetch(self, pod: Json) -> IO[bytes]:
        name = pod["metadata"]["name"]
        tail, file = self._query.tail, SpooledTemporaryFile(2**20)  # noqa: SIM115 (the reader closes it)
        if tail is not None:
            self._tallies[name] = LineCounter(from_start=False)
        lags = self._status_lags(pod)
        try:
            if lags:
                self._wait_for_log(name)
            blocks = self._blocks(name, False, self._lines_for_tail())
            for lines in blocks if tail is None else [last_of_each_rank(chain.from_iterable(blocks), tail)]:
                file.writelines(lines)
        except ForbiddenError:
            raise
        except PaddlecrewError as error:
            if has_log(pod) or lags:
                _log.warning("cannot read the log of %s (%s); try --from-volume", name, error)
        file.seek(0)
        return file

    def _status_lags(self, pod: Json) -> bool:
        """Whether its ranks have run although it is still Pending. A short job can even end meanwhile."""
        takes_part = self._job.status.finished or not self._ranks_move
        is_pending = pod.get("status", {}).get("phase") == "Pending" and not has_log(pod)
        return self._ranks_began and takes_part and is_pending and not is_spare(self._job, pod)

    def _wait_for_log(self, name: str) -> None:
        """A kubelet refuses the log of a container that it believes to be waiting."""
        deadline = time.monotonic() + _STATUS_LAG_SECONDS
        while time.monotonic() < deadline:
            with suppress(InvalidError), open_log(self._connection, name, limitBytes=1):
                return
            time.sleep(0.2)

    def _lines_for_tail(self) -> int | None:
        """The server can count for a pod of one rank. Some more make room for the agent's own lines."""
        return 2 * self._query.tail + 20 if self._query.tail is not None and self._ranks_in_pod == 1 else None

    def _blocks(self, name: str, follow: bool, tail: int | None = None) -> Iterator[list[bytes]]:
        cursor = self._cursors[name]
        since = cursor.stamp[:19].decode() + "Z" if cursor.stamp else None
        with open_log(self._connection, name, follow=follow or None, sinceTime=since, tailLines=tail) as log:
            # For one who follows, a line that was cut short comes whole the next time.
            for block in cursor.fresh(blocks_of(log, keep_unfinished=not self._query.follow)):
                lines, missing = self._tallies[name].check(block)
                if missing:
                    advice = "a job's volume has them: try --from-volume"
                    _log.warning(
                        "%s lines of %s are missing, as its node has rotated them away; %s", missing, name, advice
                    )
                yield [line for line in lines if self._covers(source_of(line))] if self._query.role else lines


def open_log(connection: Connection, pod: str, **query: object) -> AbstractContextManager[BaseHTTPResponse]:
    path, query = path_of("pods", connection.namespace, pod), {"container": MAIN, "timestamps": "true"} | query
    return connection.stream("GET", f"{path}/log", None, query, accept="*/*")


def has_log(pod: Json) -> bool:
    return bool(main_state(pod).keys() & {"running", "terminated"})
