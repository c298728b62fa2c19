"""Reads the logs of a job's pods, in the order of their lines' times."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cache
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO

from paddlecrew.manifests.labels import MAIN

from .connection import Json, path_of
from .errors import ForbiddenError, PaddlecrewError
from .jobs import Jobs, main_state, place_of
from .loglines import LogLine, Wish
from .pod_lines import Cursor, blocks_of, last_of_each_rank, parse, source_of, stamp_of

# Pods are read, and their lines put in order, so many at a time.
_BATCH = 32
_QUIET_SECONDS = 60
_FIRST_LINE_SECONDS = 300

_log = logging.getLogger("paddlecrew")


class PodLogs:
    def __init__(self, jobs: Jobs, job: Json, wish: Wish) -> None:
        self._jobs, self._wish = jobs, wish
        self._covers = cache(wish.covers)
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

    def may_be_rotated(self, pods: list[Json]) -> bool:
        """A node silently keeps only the last 10 MiB or so. The sign is a log that begins long after its pod."""
        wanted = [pod for pod in pods if self.wants(pod) and has_log(pod)]
        if not (pod := next((pod for pod in wanted if place_of(pod)[0] == "trainer"), wanted[0] if wanted else None)):
            return False
        path = path_of("pods", self._jobs.namespace, pod["metadata"]["name"]) + "/log"
        query = {"container": MAIN, "timestamps": "true", "limitBytes": 64}
        with suppress(PaddlecrewError), self._jobs.connection.stream("GET", path, None, query, "*/*") as log:
            (state,) = main_state(pod).values()
            if (first := stamp_of(log.read())) and state.get("startedAt"):
                silence = datetime.fromisoformat(f"{first.decode()}Z") - datetime.fromisoformat(state["startedAt"])
                return silence.total_seconds() > _FIRST_LINE_SECONDS
        return False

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
        tail, file = self._wish.tail, SpooledTemporaryFile(2**20)  # noqa: SIM115 (the reader closes it)
        # The server can count for a pod of one rank. A few more make room for the agent's own last words.
        counted = tail + 5 if tail is not None and self._ranks_in_pod == 1 else None
        try:
            blocks = self._blocks(name, False, counted)
            for lines in blocks if tail is None else [last_of_each_rank(chain.from_iterable(blocks), tail)]:
                file.writelines(lines)
        except ForbiddenError:
            raise
        except PaddlecrewError as error:
            if has_log(pod):
                _log.warning("cannot read the log of %s (%s); try --from-volume", name, error)
        file.seek(0)
        return file

    def _blocks(self, name: str, follow: bool, tail: int | None = None) -> Iterator[list[bytes]]:
        cursor = self._cursors[name]
        since = cursor.stamp[:19].decode() + "Z" if cursor.stamp else None
        query = {"container": MAIN, "timestamps": "true", "follow": follow or None, "sinceTime": since}
        path = path_of("pods", self._jobs.namespace, name) + "/log"
        with self._jobs.connection.stream("GET", path, None, query | {"tailLines": tail}, "*/*", _QUIET_SECONDS) as log:
            # For one who follows, a line that was cut short comes whole the next time.
            for lines in cursor.fresh(blocks_of(log, keep_unfinished=not self._wish.follow)):
                yield [line for line in lines if self._covers(source_of(line))] if self._wish.role else lines


def has_log(pod: Json) -> bool:
    return bool(main_state(pod).keys() & {"running", "terminated"})
