"""Where the lines and bars of the pages' pictures go. Each place is a percentage of the picture's width or height."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from paddlecrew.api.status import Activity, Failure, JobStatus
from paddlecrew.client.metrics.history import History
from paddlecrew.client.metrics.plot import FEW_POINTS, needs_log_scale, smoothed

# Ten colours, each solid and dashed.
MOST_RUNS = 20
_TICKS = 4
# A diverged loss can be so large that a difference is not finite, and a rate so small that a mean is zero.
_LARGEST = 1e300


class Axis(NamedTuple):
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]


class Line(NamedTuple):
    run: int
    points: str
    # The points as they are, if those above are means.
    raw: str
    dots: list[tuple[float, float]]


class Panel(NamedTuple):
    metric: str
    unit: str
    x: Axis
    y: Axis
    lines: list[Line]
    restarts: list[float]


class Attempt(NamedTuple):
    label: str
    left: float
    width: float
    seconds: float
    failure: Failure | None


def panels(histories: Mapping[str, History]) -> list[Panel]:
    metrics = dict.fromkeys(metric for history in histories.values() for metric in history.curves)
    return [_panel(metric, list(histories.values())) for metric in metrics]


def _panel(metric: str, histories: list[History]) -> Panel:
    curves = {
        run: [(position, _bounded(value)) for position, value in history.curves[metric]]
        for run, history in enumerate(histories)
        if metric in history.curves
    }
    positions, values = zip(*(point for points in curves.values() for point in points), strict=True)
    x, y = _linear(positions, whole=True), _logarithmic(values) if needs_log_scale(values) else _linear(values)

    def placed(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(round(x.place(position), 2), round(100 - y.place(value), 2)) for position, value in points]

    def text(points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{left},{top}" for left, top in placed(points))

    lines = []
    for run, points in curves.items():
        means = smoothed(points)
        dots = placed(points) if len(points) <= FEW_POINTS else []
        lines.append(Line(run, text(means or points), text(points) if means else "", dots))
    restarts = [x.place(each) for each in histories[0].restarts] if len(histories) == 1 else []
    unit = " or ".join(sorted({histories[run].axis for run in curves}))
    return Panel(metric, unit, x, y, lines, [each for each in restarts if 0 <= each <= 100])


def _bounded(value: float) -> float:
    return value and math.copysign(min(max(abs(value), 1 / _LARGEST), _LARGEST), value)


def _linear(values: Sequence[float], whole: bool = False) -> Axis:
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1 / _LARGEST):
        return Axis(lambda _: 50, [(50, _label(low))])
    rough = max((high - low) / _TICKS, 1 if whole else 0)
    step = next(size for each in (1, 2, 5, 10) if (size := each * 10.0 ** math.floor(math.log10(rough))) >= rough)
    if not whole:
        low, high = math.floor(low / step) * step, math.ceil(high / step) * step

    def place(value: float) -> float:
        return (value - low) / (high - low) * 100

    numbers = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
    return Axis(place, [(place(each * step), _label(each * step)) for each in numbers])


def _logarithmic(values: Sequence[float]) -> Axis:
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    powers = _linear([low, high], whole=True)
    ticks = [(place, _label(10.0 ** int(power))) for place, power in powers.ticks]
    return Axis(lambda value: powers.place(math.log10(value)), ticks)


def _label(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 and value == round(value) else f"{value:.7g}"


def attempts(status: JobStatus, now: float) -> list[Attempt]:
    """Status remembers only the ends that its latest failures made, so the attempts between two share a bar."""
    if not status.start_time:
        return []
    began = status.start_time.timestamp()
    ended = status.completion_time.timestamp() if status.completion_time else now
    ends: list[tuple[int, float, Failure | None]] = [
        (each.attempt, each.time.timestamp(), each) for each in status.failures
    ]
    if not (status.finished and ends and ends[-1][0] == status.attempt):
        ends.append((status.attempt, ended, None))
    # Times are whole seconds, from more than one clock.
    moments = list(accumulate((began, *(moment for _, moment, _ in ends)), max))
    whole, found, first = max(moments[-1] - began, 1), [], 0
    for (last, _, failure), start, end in zip(ends, moments, moments[1:], strict=False):
        label = f"Attempt {last}" if first >= last else f"Attempts {first}–{last}"
        found.append(Attempt(label, (start - began) / whole * 100, (end - start) / whole * 100, end - start, failure))
        first = last + 1
    return found


def shares(status: JobStatus) -> list[tuple[Activity, float, float]]:
    """Each activity, with its left edge and its width."""
    seconds = time.seconds if (time := status.time_at()) else {}
    widths = [each / (sum(seconds.values()) or 1) * 100 for each in seconds.values()]
    return list(zip(seconds, accumulate(widths, initial=0), widths, strict=False))
