"""A metric over the steps of a job. Its points only ever go forward, whatever a resumed rank repeats."""

from __future__ import annotations

import re
from typing import List, Tuple

Points = List[Tuple[int, float]]

SKETCH_POINTS = 64
_POINT = re.compile(r"(?<!\S)(\d{1,18}):(-?\d{1,18}(?:\.\d{1,18})?(?:e-?\d{1,3}|e\+\d{1,2})?)(?!\S)", re.ASCII)
LONGEST_SKETCH = 4000


class Odometer:
    """Where a line belongs on the axis. Some programs count their steps anew in each pass."""

    def __init__(self) -> None:
        self._offsets: dict[int, int] = {}
        self._pass, self._step, self._position = 0, -1, 0

    def advance(self, pass_: int, step: int) -> int:
        if pass_ > self._pass and (step < self._step or self._offsets):
            self._offsets[pass_] = self._position + (step == 0)
        self._pass, self._step = pass_, step
        self._position = self._offsets.get(pass_, 0) + step
        return self._position


def cut(points: Points, start: int) -> None:
    while points and points[-1][0] >= start:
        points.pop()


def extend(points: Points, position: int, value: float) -> None:
    cut(points, position)
    points.append((position, value))


def thin(points: Points) -> Points:
    """Keeps both ends, and the first point in each stretch of equal length. Thinning again changes nothing."""
    if len(points) <= SKETCH_POINTS:
        return points
    shift = ((points[-1][0] - points[0][0]) // (SKETCH_POINTS - 2)).bit_length()
    firsts = {position >> shift: (position, value) for position, value in reversed(points[:-1])}
    return sorted(firsts.values()) + points[-1:]


def encode(metric: str, points: Points) -> str:
    """As status holds it: loss=10:2.3 20:1.9"""
    return f"{metric}=" + " ".join(f"{position}:{value:.4g}" for position, value in thin(points)) if points else ""


def decode(sketch: str) -> tuple[str, Points]:
    metric, _, rest = sketch[:LONGEST_SKETCH].rpartition("=")
    points: Points = []
    for position, value in _POINT.findall(rest):
        extend(points, int(position), float(value))
    return metric, points
