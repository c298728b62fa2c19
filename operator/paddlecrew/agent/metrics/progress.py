"""A rank's progress: what it appends to PADDLECREW_PROGRESS, without lines that make no sense, and what is inferred."""

from __future__ import annotations

import json
import math
import os
import re
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Sequence

from paddlecrew.protocol.messages import MAX_METRIC_NAME, MAX_METRICS, Diagnosis, RankProgress

from .history import History, LossCurve
from .progress_detection import Reading
from .step_parts import Totals

# Of a longer backlog only the end is read: status shows the latest values.
_BACKLOG_BYTES = 2**18
_RATE_SECONDS = 10
_MOST_TIMED = 1000
_COUNTERS = {"step": "step", "steps": "steps", "pass": "pass_", "passes": "passes"}
# A line with none of these may be an evaluator's.
_OF_TRAINING = {"step", "pass", "samples", "loss"}


class ProgressFile:
    """What the rank says there outranks what the agent infers: its position as a whole, and its metrics by name."""

    def __init__(
        self, path: Path, history: History | None = None, passes: int | None = None, draws: bool = False
    ) -> None:
        path.write_bytes(b"")
        self._path, self._offset = path, 0
        self._history, self._curve, self._eta = history, LossCurve() if draws else None, Eta(passes)
        self._counters: dict[str, Any] = {}
        self._metrics: dict[str, float] = {}
        self._inferred = Reading({})
        self._inferred_metrics: dict[str, float] = {}
        # The metrics that the rank has reported itself.
        self._named: set[str] = set()
        self._samples: float | None = None
        self._sample_rate, self._step_rate = _Rate(), _Rate()
        self._loss_not_finite = False
        self.inferred_loss_not_finite = False
        self.latest: RankProgress | None = None
        self.active_at = self.reported_at = 0.0
        self.diagnosis: Diagnosis | None = None
        # The saves that the latest poll was told of.
        self.seconds_saved = 0.0
        # The latest that the rank has timed itself, for another thread to take.
        self.timed_steps: deque[Totals] = deque(maxlen=_MOST_TIMED)

    def poll(self, now: float, final: bool = False, readings: Sequence[Reading] = ()) -> None:
        records = []
        for line in self._new_lines(final):
            with suppress(ValueError, RecursionError):
                records.append(json.loads(line))
        records = [record for record in records if isinstance(record, dict)]
        told = [self._take(record) for record in records]
        self.timed_steps.extend(filter(None, map(_timed_steps, records)))
        self.seconds_saved = sum(map(_seconds_saved, records))
        self.reported_at = now if any(record.keys() & _OF_TRAINING for record in records) else self.reported_at
        for reading in () if self._places_itself and self._named else readings:
            self.active_at = now
            self._infer(reading)
        for counters, metrics in told:
            self.active_at = now
            self._keep(counters if self._places_itself else self._position, metrics)
        if self.active_at == now:
            self._sum_up(now)

    @property
    def _places_itself(self) -> bool:
        return "step" in self._counters or "pass_" in self._counters

    @property
    def _position(self) -> dict[str, Any]:
        return self._counters if self._places_itself else {**self._inferred.counters, **self._counters}

    def _infer(self, reading: Reading) -> None:
        self._inferred, metrics = reading, {}
        for name, value in reading.metrics.items():
            if name in self._named or len(name) > MAX_METRIC_NAME:
                continue
            if name == "loss":
                self.inferred_loss_not_finite = not math.isfinite(value)
            if not math.isfinite(value):
                self._inferred_metrics.pop(name, None)
            elif name in self._inferred_metrics or len(self._inferred_metrics) < MAX_METRICS:
                self._inferred_metrics[name] = metrics[name] = value
        self._keep(self._position, metrics)

    def _keep(self, counters: dict[str, Any], metrics: dict[str, float]) -> None:
        for keeper in (self._history, self._curve):
            if keeper and metrics:
                keeper.add(counters.get("step"), counters.get("pass_"), metrics)

    def _sum_up(self, now: float) -> None:
        inferred = Reading({}) if self._places_itself else self._inferred
        others = {} if self._places_itself and self._named else self._inferred_metrics
        metrics = {**self._metrics, **{name: value for name, value in others.items() if name not in self._named}}
        counters, count = self._position, inferred.count
        if not (counters or metrics or self._loss_not_finite or self._samples):
            return
        at = count.stepped_at if count else now
        samples = (self._samples, now) if self._samples is not None else ((count and count.samples) or None, at)
        self.latest = RankProgress(
            **counters,
            samples_per_second=self._sample_rate.of(*samples),
            steps_per_second=self._step_rate.of(counters.get("step"), at),
            metrics=dict(islice(metrics.items(), MAX_METRICS)),
            loss_not_finite=self._loss_not_finite,
            curve=self._curve.sketch() if self._curve else "",
            seconds_left=self._eta.seconds_left(counters, now, inferred.share, inferred.seconds_left),
            inferred=not self._places_itself,
        )

    def _new_lines(self, final: bool) -> list[bytes]:
        with suppress(OSError):
            size = os.stat(self._path).st_size
            if size != self._offset:
                start = max(size - _BACKLOG_BYTES, self._offset if size > self._offset else 0)
                with open(self._path, "rb") as file:
                    file.seek(start)
                    data = file.read(size - start)
                whole = len(data) if final else data.rfind(b"\n") + 1
                self._offset = start + whole
                return data[:whole].splitlines()
        return []

    def _take(self, record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, float]]:
        """Returns where the line stands, and its metrics."""
        error = record.get("error")
        if isinstance(error, dict):
            reason = re.sub("[^A-Za-z0-9]", "", str(error.get("reason", "")))[:64] or "RankFailed"
            message = _printable(str(error.get("message", ""))[:1000])
            self.diagnosis = Diagnosis(reason, message, error.get("retry") is not False)
        metrics = {}
        for key, value in record.items():
            if isinstance(value, float) or (type(value) is int and abs(value) < 2**53):
                name = _printable(key)
                self._take_number(name, value)
                if name in self._metrics:
                    metrics[name] = self._metrics[name]
        self._named.update(metrics)
        return dict(self._counters), metrics

    def _take_number(self, name: str, value: float) -> None:
        if name == "loss":
            self._loss_not_finite = not math.isfinite(value)
            self._named.add(name)
        if not math.isfinite(value):
            self._metrics.pop(name, None)
        elif name in _COUNTERS:
            if 0 <= value < 2**53:
                self._counters[_COUNTERS[name]] = int(value)
        elif name == "samples":
            self._samples = value
        elif len(name) <= MAX_METRIC_NAME and (name in self._metrics or len(self._metrics) < MAX_METRICS):
            self._metrics[name] = float(value)


class _Rate:
    """Over the last ten seconds, or the last two counts."""

    def __init__(self) -> None:
        self._counted: deque[tuple[float, float]] = deque()

    def of(self, count: float | None, at: float) -> float | None:
        counted = self._counted
        if count is None:
            return None
        if counted and count < counted[-1][1]:
            counted.clear()
        if not counted or (at, count) != counted[-1]:
            counted.append((at, count))
        while len(counted) > 2 and at - counted[1][0] > _RATE_SECONDS:
            counted.popleft()
        since, before = counted[0]
        rate = (count - before) / (at - since) if at > since else 0
        return rate if 0 < rate < 2**53 else None


def _seconds_saved(record: dict[str, Any]) -> float:
    seconds = record["save"].get("seconds") if isinstance(record.get("save"), dict) else None
    return seconds if isinstance(seconds, (int, float)) and 0 < seconds < 2**53 else 0


def _timed_steps(record: dict[str, Any]) -> Totals | None:
    if not isinstance(spent := record.get("spent"), dict):
        return None
    steps, *parts = figures = [spent.get(name, -1) for name in ("steps", "loading", "computing", "waiting")]
    is_sound = all(isinstance(each, (int, float)) and 0 <= each < 2**32 for each in figures)
    return Totals(int(steps), sum(parts), parts[0], parts[2]) if is_sound else None


def _printable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which nothing further on can."""
    return text.encode(errors="replace").decode()


class Eta:
    """Estimates the time that a rank still needs."""

    def __init__(self, passes: int | None) -> None:
        self._passes = passes
        # When a share of the work was first seen to be done: the first share, and the latest.
        self._first: tuple[float, float] | None = None
        self._latest = (0.0, 0.0)
        self._by_passes = False

    def seconds_left(
        self, counters: dict[str, int], now: float, share: float | None = None, printed: float | None = None
    ) -> float | None:
        """At the mean pace of this attempt, which so includes its tests and saves.

        `share` is what the program's lines say is done, and `printed` its own estimate.
        """
        passes, by_passes = counters.get("passes") or self._passes, False
        if counters.get("steps") and "step" in counters:
            share = counters["step"] / counters["steps"]
        elif share is None and printed is None and passes and "pass_" in counters:
            share, by_passes = (counters["pass_"] - 1) / passes, True
        elif share is None:
            return printed
        if not self._first or share < self._latest[1] or by_passes != self._by_passes:
            self._first = self._latest = (now, share)
            self._by_passes = by_passes
        elif share > self._latest[1]:
            self._latest = (now, share)
        (began, before), (seen, done) = self._first, self._latest
        if done == before or done > 1:
            return printed
        return max(0.0, (seen - began) / (done - before) * (1 - done) - (now - seen))
