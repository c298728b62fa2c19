"""Splits a process's latest steps into loading, computing and waiting for its peers."""

from __future__ import annotations

import math
import time
from itertools import accumulate
from typing import Callable, NamedTuple

from paddlecrew.protocol.messages import StepParts, Steps

# The least that each half of the window holds.
_HALF_SECONDS, _HALF_STEPS = 6, 8


class Totals(NamedTuple):
    """At the end of a step or, as a difference, of the steps between two samples."""

    steps: int
    seconds: float
    loading: float
    waiting: float

    @property
    def pace(self) -> float:
        return self.seconds / self.steps


class StepWindow:
    def __init__(self) -> None:
        self._last: Totals | None = None
        self._stretches: list[Totals] = []
        self._added_at = 0.0

    def see(self, totals: Totals) -> None:
        last = self._last
        if last and totals.steps == last.steps:
            return
        self._last = totals
        if last:
            self.add(Totals._make(new - old for new, old in zip(totals, last)))

    def add(self, stretch: Totals) -> None:
        if stretch.steps > 0 and stretch.seconds > 0:
            self._stretches.append(stretch)
            self._added_at = time.monotonic()

    def is_recent(self, now: float) -> bool:
        """Whether its steps still tell how it is doing. They do not in a hang, or in a long evaluation."""
        return now - self._added_at < 2 * sum(each.seconds for each in self._stretches) + _HALF_SECONDS

    def summary(self) -> Steps | None:
        """Also forgets what has left the window."""
        newer = _latest_half(self._stretches)
        older = _latest_half(self._stretches[: -len(newer)]) if newer else []
        if older:
            self._stretches = older + newer
        if not (window := self._stretches):
            return None
        usual = _usual([each._replace(seconds=each.seconds - each.loading) for each in window])
        mean, median = _parts(window, window), round(_usual(window), 6)
        if not older:
            return Steps(mean, median, [])
        ordinary = [_without_pauses(half, usual) for half in (older, newer)]
        errors = _error(newer, lambda each: each.loading), _error(ordinary[1], lambda each: each.waiting)
        return Steps(mean, median, list(map(_parts, (older, newer), ordinary)), errors)


def _latest_half(stretches: list[Totals]) -> list[Totals]:
    """Empty if there are too few."""
    steps = seconds = 0.0
    for count, each in enumerate(reversed(stretches), 1):
        steps, seconds = steps + each.steps, seconds + each.seconds
        if steps >= _HALF_STEPS and seconds >= _HALF_SECONDS:
            return stretches[-count:]
    return []


def _usual(stretches: list[Totals]) -> float:
    """The median step."""
    ordered = sorted(stretches, key=lambda each: each.pace)
    counts = list(accumulate(each.steps for each in ordered))
    return next(each.pace for each, count in zip(ordered, counts) if 2 * count >= counts[-1])


def _without_pauses(half: list[Totals], usual: float) -> list[Totals]:
    """A save or an evaluation makes one step long. So does a loader that delivers in bursts, but that counts."""
    return [each for each in half if each.seconds - each.loading <= (each.steps + 1) * usual] or half


def _error(stretches: list[Totals], part: Callable[[Totals], float]) -> float:
    """Of the share that a part has. It covers the sampling, and steps that differ as batches do in length."""
    seconds = sum(each.seconds for each in stretches)
    share = sum(map(part, stretches)) / seconds
    return round(math.hypot(*(part(each) - share * each.seconds for each in stretches)) / seconds, 3)


def _parts(every: list[Totals], ordinary: list[Totals]) -> StepParts:
    whole, part = Totals._make(map(sum, zip(*every))), Totals._make(map(sum, zip(*ordinary)))
    rest = max(0, part.seconds - part.loading) / part.steps
    waiting = min(rest, part.waiting / part.steps)
    return StepParts(round(whole.loading / whole.steps, 6), round(rest - waiting, 6), round(waiting, 6))
