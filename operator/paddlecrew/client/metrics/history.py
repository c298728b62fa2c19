"""A job's metrics over all its steps, from the history that a rank's agent keeps on the volume."""

import json
import logging
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

from paddlecrew.agent.logs.log_file import HISTORY_NAME
from paddlecrew.api.job import TrainingJob
from paddlecrew.client.data import Data
from paddlecrew.client.errors import NotFoundError
from paddlecrew.client.jobs.output_folder import Folder, folder_of
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.client.jobs.run_search import RunSearch
from paddlecrew.client.logs.volume_logs import CHUNK_BYTES, Splitter
from paddlecrew.protocol import curves

_log = logging.getLogger("paddlecrew")


@dataclass(frozen=True)
class History:
    # What the first number of a point counts: step, pass, or line for a program that reports neither.
    axis: str
    # For each metric, (position, value) with rising positions.
    curves: dict[str, curves.Points]
    # Where each later attempt began.
    restarts: list[int]


def job_histories(wanted: list[tuple[Jobs, str]], rank: int | None, claim: str) -> dict[str, History]:
    histories, homes = {}, {jobs.namespace: jobs for jobs, _ in wanted}
    with ExitStack() as stack:

        @cache
        def volume(namespace: str, claim: str) -> Data:
            return stack.enter_context(Data(homes[namespace].connection, claim))

        @cache
        def search(namespace: str) -> RunSearch:
            return RunSearch(homes[namespace], volume(namespace, claim), claim)

        for jobs, name in wanted:
            job = jobs.stored(name)
            if not (folder := folder_of(job) if job else search(jobs.namespace).folder_of(name)):
                _log.warning("%s has no volume, so only the sketch of one metric in its status is known", name)
                histories[name] = sketch_of(job)
                continue
            histories[name] = _stored_history(volume(jobs.namespace, folder.claim), folder, rank)
    return histories


def sketch_of(job: TrainingJob | None) -> History:
    """What its status knows, which needs no volume."""
    metric, points = curves.decode((job and job.status.progress and job.status.progress.curve) or "")
    return History("step", {metric: points} if points else {}, [])


def _stored_history(data: Data, folder: Folder, rank: int | None) -> History:
    for each in _trainer_ranks(data, folder) if rank is None else [rank]:
        with suppress(NotFoundError):
            return parse_history(lines_of(_chunks(data, f"{folder.path}/logs/trainer-{each}/{HISTORY_NAME}")))
    return History("step", {}, [])


def _trainer_ranks(data: Data, folder: Folder) -> list[int]:
    try:
        entries = data.ls(f"{folder.path}/logs")
    except NotFoundError:
        return []
    return sorted(int(found[1]) for entry in entries if (found := re.fullmatch(r"trainer-(\d+)", entry.path)))


def _chunks(data: Data, path: str) -> Iterator[bytes]:
    at = 0
    while chunk := data.read(path, at, CHUNK_BYTES):
        at += len(chunk)
        yield chunk


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    return chain.from_iterable(map(Splitter().feed, chunks))


def parse_history(lines: Iterable[str]) -> History:
    """What an attempt did after the step that the next one resumed from was lost, and is left out."""
    found: dict[str, curves.Points] = {}
    restarts: list[int] = []
    odometer, axis, runs, starting = curves.Odometer(), "step", 0, False
    for record in filter(None, map(_record, lines)):
        if "metrics" not in record:
            runs, starting = runs + 1, True
            continue
        axis = next(name for name in ("step", "pass", "line") if name in record)
        lap = runs if axis == "line" else record.get("pass", 0)
        position = record["pass"] if axis == "pass" else odometer.advance(lap, record[axis])
        if starting and found:
            for points in found.values():
                curves.cut(points, position + 1)
            restarts = [each for each in restarts if each < position] + [position]
        starting = False
        for metric, value in record["metrics"].items():
            curves.extend(found.setdefault(metric, []), position, value)
    return History(axis, {metric: points for metric, points in found.items() if points}, restarts)


def _record(line: str) -> dict[str, Any] | None:
    """None for what a killed agent, or a full disk, left unfinished."""
    try:
        record = dict(json.loads(line))
        if "metrics" not in record:
            return record if "attempt" in record else None
        counters = [record[name] for name in ("step", "pass", "line") if name in record]
        sound = counters and all(type(each) is int for each in counters)
        return record if sound and all(map(math.isfinite, record["metrics"].values())) else None
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError):
        return None
