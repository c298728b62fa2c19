"""Reads what a rank appends to PADDLECREW_PROGRESS. Lines that make no sense are passed over."""

from __future__ import annotations

import json
import math
import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from .course import Course
from .history import History
from .protocol import MAX_METRIC_NAME, MAX_METRICS, Diagnosis, RankProgress

# Of a longer backlog only the end is read: status shows the latest values.
_BACKLOG_BYTES = 2**18
_RATE_SECONDS = 10
_COUNTERS = {"step": "step", "steps": "steps", "pass": "pass_", "passes": "passes"}


class ProgressFile:
    def __init__(self, path: Path, history: History | None = None, course: Course | None = None) -> None:
        path.write_bytes(b"")
        self._path, self._offset = path, 0
        self._history, self._course = history, course
        self._counters: dict[str, Any] = {}
        self._metrics: dict[str, float] = {}
        self._samples: float | None = None
        self._counted: deque[tuple[float, float]] = deque()
        self._loss_not_finite = False
        self.latest: RankProgress | None = None
        self.active_at = 0.0
        self.diagnosis: Diagnosis | None = None

    def poll(self, now: float, final: bool = False) -> None:
        records = []
        for line in self._new_lines(final):
            with suppress(ValueError, RecursionError):
                records.append(json.loads(line))
        for record in records:
            if isinstance(record, dict):
                self.active_at = now
                self._take(record)
        if self.active_at == now and (self._counters or self._metrics or self._loss_not_finite or self._samples):
            self.latest = RankProgress(
                **self._counters,
                samples_per_second=self._rate(now),
                metrics=dict(self._metrics),
                loss_not_finite=self._loss_not_finite,
                curve=self._course.sketch() if self._course else "",
                seconds_left=self._course.seconds_left(self._counters, now) if self._course else None,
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

    def _take(self, record: dict[str, Any]) -> None:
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
        for keeper in (self._history, self._course):
            if keeper and metrics:
                keeper.add(self._counters.get("step"), self._counters.get("pass_"), metrics)

    def _take_number(self, name: str, value: float) -> None:
        if name == "loss":
            self._loss_not_finite = not math.isfinite(value)
        if not math.isfinite(value):
            self._metrics.pop(name, None)
        elif name in _COUNTERS:
            if 0 <= value < 2**53:
                self._counters[_COUNTERS[name]] = int(value)
        elif name == "samples":
            self._samples = value
        elif len(name) <= MAX_METRIC_NAME and (name in self._metrics or len(self._metrics) < MAX_METRICS):
            self._metrics[name] = float(value)

    def _rate(self, now: float) -> float | None:
        if self._samples is None:
            return None
        counted = self._counted
        if counted and self._samples < counted[-1][1]:
            counted.clear()
        counted.append((now, self._samples))
        while len(counted) > 2 and now - counted[1][0] > _RATE_SECONDS:
            counted.popleft()
        since, before = counted[0]
        rate = (self._samples - before) / (now - since) if now > since else 0
        return rate if 0 < rate < 2**53 else None


def _printable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which nothing further on can."""
    return text.encode(errors="replace").decode()
