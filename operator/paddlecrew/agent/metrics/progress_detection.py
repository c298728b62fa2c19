"""The progress of a program that reports none: from its optimizer, its lines and the scalars that it logs."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from paddlecrew.agent.process.probe_reader import ProbeReader, StepCount

from .log_parser import LogEntry, outer_loop, parse_line
from .step_totals import StepTotals
from .train_or_eval import LoggedScalars, PrintedLines

# While the agent is held up, the oldest lines give way.
_MOST_WAITING = 10_000
# Of the metrics in status, so that those of an evaluation, which come later, find room.
_MOST_OF_TRAINING = 10


@dataclass(frozen=True)
class Reading:
    # All that are known: step, steps, pass_ and passes.
    counters: dict[str, int]
    metrics: dict[str, float] = field(default_factory=dict)
    count: StepCount | None = None
    share: float | None = None
    seconds_left: float | None = None


class ProgressDetector:
    def __init__(self, probes: ProbeReader) -> None:
        self._probes, self._totals = probes, StepTotals()
        self._lines: deque[tuple[LogEntry, StepCount | None]] = deque(maxlen=_MOST_WAITING)
        self._names: set[str] = set()
        self._total: int | None = None
        self._first: StepCount | None = None
        self._latest: StepCount | None = None
        self._has_loss = False
        self._printed, self._scalars = PrintedLines(), LoggedScalars()
        self._unwatched_pass: int | None = None

    def see_line(self, line: str) -> None:
        """Called from the output's thread, at once, so that the line is placed at the step that printed it."""
        loop = outer_loop(line)
        self._totals.has_epochs |= loop == "epochs"
        self._totals.has_parts |= loop == "parts"
        if entry := parse_line(line):
            self._lines.append((entry, self._probes.count()))

    def readings(self, events: list[dict[str, Any]]) -> list[Reading]:
        """What is new, in order."""
        count = self._probes.count()
        self._first = self._first if self._first and count and count.step >= self._first.step else count
        lines = [self._lines.popleft() for _ in range(len(self._lines))]
        entries = [(self._printed.sort(entry, at.step if at else None), at) for entry, at in lines]
        self._scalars.meet_writers(events)
        for event in events:
            with suppress(LookupError, TypeError, ValueError, AttributeError):
                if event["kind"] == "total":
                    self._total = int(event["steps"])
                elif event["kind"] == "scalars":
                    at = replace(count, step=int(event["step"])) if count and event["step"] else None
                    entries.append((self._scalars.read(event, self._printed.has_loss), at))
        entries.sort(key=lambda each: each[1].step if each[1] else 0)
        readings = [reading for entry, at in entries if (reading := self._read(entry, at))]
        if count and (readings or count != self._latest):
            readings.append(self._reading({}, count))
        self._latest = count
        return readings

    def _read(self, entry: LogEntry, count: StepCount | None) -> Reading | None:
        self._totals.see(entry, count, self._seconds_a_step(count))
        self._has_loss |= "loss" in entry.metrics
        # Until something trains, numbers are settings, or belong to other work.
        if not (count or self._has_loss):
            self._unwatched_pass = self._totals.pass_
            return None
        names = sorted(entry.metrics, key=lambda name: name not in ("loss", "learning_rate"))
        return self._reading({name: entry.metrics[name] for name in names if self._has_room(name)}, count)

    def _has_room(self, name: str) -> bool:
        if name.startswith("eval_") or name == "loss":
            return True
        if len(self._names) < _MOST_OF_TRAINING:
            self._names.add(name)
        return name in self._names

    def _seconds_a_step(self, count: StepCount | None) -> float | None:
        if count and self._first and count.step > self._first.step:
            return (count.stepped_at - self._first.stepped_at) / (count.step - self._first.step)
        return None

    def _reading(self, metrics: dict[str, float], count: StepCount | None) -> Reading:
        counters = self._totals.counters(count)
        # A pass that was not seen to begin would seem to take no time.
        if not count and self._totals.pass_ == self._unwatched_pass and self._totals.share() is None:
            counters.pop("passes", None)
        if self._total and count and count.step <= self._total:
            counters["steps"] = self._total
        return Reading(counters, metrics, count, self._totals.share(), self._totals.eta)
