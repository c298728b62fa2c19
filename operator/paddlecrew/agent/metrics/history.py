"""A rank's metrics over time: all of them in a file on the volume, and a sketch of its loss for status."""

from __future__ import annotations

import json
import threading
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any, Callable

from paddlecrew.agent.logs.log_file import HISTORY_NAME
from paddlecrew.agent.logs.output import say
from paddlecrew.protocol.curves import SKETCH_POINTS, Odometer, Points, encode, extend, thin

# A metric's first so many values are all kept, and later ones a thousandth of the way apart.
_DENSE = 1000
_PAUSE_SECONDS = 2
# While the volume hangs, the oldest lines give way.
_MOST_WAITING = 2000


class History:
    """It spans all attempts. Only a thread of its own touches the volume."""

    def __init__(self, log_dir: Path, attempt: int, on_written: Callable[[], None]) -> None:
        self._path, self._on_written = log_dir / HISTORY_NAME, on_written
        # The line break ends whatever a killed predecessor left unfinished.
        self._heading = "\n" + json.dumps({"attempt": attempt}) + "\n"
        self._counts: Counter[str] = Counter()
        self._lines = 0
        self._passed_over: dict[str, Any] | None = None
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MOST_WAITING)
        self._lock, self._hurry = threading.Lock(), threading.Event()
        self._failed = False
        self.written = True

    def add(self, step: int | None, pass_: int | None, metrics: dict[str, float]) -> None:
        self._lines += 1
        self._counts.update(metrics.keys())
        place = {"step": step, "pass": pass_, "line": self._lines if step is None and pass_ is None else None}
        record: dict[str, Any] = {name: value for name, value in place.items() if value is not None}
        record.update(time=round(time.time(), 1), metrics=metrics)
        self._passed_over = record
        if any(self._counts[name] % (1 + self._counts[name] // _DENSE) == 0 for name in metrics):
            self._keep_latest()

    def finish(self) -> None:
        self._hurry.set()
        self._keep_latest()

    def _keep_latest(self) -> None:
        if not self._passed_over:
            return
        with self._lock:
            self._waiting.append(self._passed_over)
            self._passed_over = None
            if self.written:
                self.written = False
                threading.Thread(target=self._write, daemon=True).start()

    def _write(self) -> None:
        while True:
            with self._lock:
                records = list(self._waiting)
                self._waiting.clear()
                if not records:
                    self.written = True
                    break
            self._append("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
            self._hurry.wait(_PAUSE_SECONDS)
        self._on_written()

    def _append(self, text: str) -> None:
        try:
            # Closing it each time is what shows the lines to other nodes of a network file system.
            with open(self._path, "a") as file:
                file.write(self._heading + text)
            self._heading = ""
        except OSError as error:
            if not self._failed:
                say(f"cannot write {self._path}: {error.strerror}")
            self._failed, self._heading = True, self._heading or "\n"


class LossCurve:
    """A sketch of the metric that is most like a loss, short enough for status."""

    def __init__(self) -> None:
        self._odometer, self._lines = Odometer(), 0
        self._metric = ""
        self._points: Points = []

    def add(self, step: int | None, pass_: int | None, metrics: dict[str, float]) -> None:
        self._lines += 1
        if step is None:
            position = self._lines if pass_ is None else pass_
        else:
            position = self._odometer.advance(pass_ or 0, step)
        best = max(metrics, key=_likeness_to_loss)
        if not self._points or _likeness_to_loss(best) > _likeness_to_loss(self._metric):
            self._metric, self._points = best, []
        if self._metric in metrics:
            extend(self._points, position, metrics[self._metric])
        if len(self._points) > 4 * SKETCH_POINTS:
            self._points = thin(self._points)

    def sketch(self) -> str:
        return encode(self._metric, self._points)


def _likeness_to_loss(name: str) -> int:
    lower = name.lower()
    return (lower == "loss") + ("loss" in lower or "cost" in lower)
