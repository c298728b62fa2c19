"""One screen that says whether a job is well and, if not, why."""

import math
import shlex
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise

from rich.console import Console
from rich.text import Text

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.client.client import Client
from paddlecrew.client.jobs.past_run import reference_to
from paddlecrew.coordinator.text import plain
from paddlecrew.kube.api import Json
from paddlecrew.protocol import curves
from paddlecrew.protocol.curves import Points

from .job_details import (
    RANK_STATES,
    describe_life,
    describe_spares,
    describe_time,
    describe_useful,
    few_pods,
    paths_of,
    pod_row,
    rank_map,
)
from .job_summary import describe_metrics, describe_phase, describe_rate, describe_resumed, share_done
from .printing import age, span

# A larger job gets a map of its ranks in place of a row for each pod.
_MOST_PODS = 4
_MARGIN = 10
_COLOURS = {"Succeeded": "green", "Failed": "red", "Running": "cyan"}
# Each differs without colour too.
_STATES = {"failed": ("✗", "red"), "waiting": ("·", "dim"), "running": ("▪", "cyan"), "done": ("✓", "green")}
_CHART_ROWS = range(3, 8)


def print_screen(client: Client, job: TrainingJob) -> None:
    console = Console()
    height = console.height - 1 if sys.stdout.isatty() else None
    console.print(screen(job, few_pods(client, job, _MOST_PODS), console.width, height), soft_wrap=True)


def watch_screen(client: Client, name: str) -> None:
    from rich.live import Live

    console, versions = Console(), client.watch(name)
    job = next(versions)
    pods = few_pods(client, job, _MOST_PODS)
    # Drawn anew each second, for its clocks and for a window that has been resized.
    with Live(
        console=console,
        get_renderable=lambda: screen(job, pods, console.width, console.height - 1),
        refresh_per_second=1,
    ) as live:
        for job in versions:
            pods = few_pods(client, job, _MOST_PODS)
            live.refresh()


def screen(job: TrainingJob, pods: list[Json], width: int, height: int | None) -> Text:
    """With a height, the curve and then the log lines give way until it fits."""
    status, room = job.status, max(20, min(width, 120) - _MARGIN)
    top = [_title(job), *(Text(line) for line in textwrap.wrap(plain(status.message), room + _MARGIN)), Text()]
    top += [*_progress(status, room), *_time(status, room)]
    top += [*_ranks(job, pods, room), *_wrapped("Spares", describe_spares(job), room, 3)]
    top += [_row(label, path) for label, path in paths_of(job)]
    top += _wrapped("Resumed", describe_resumed(status.resumed), room)
    for warning in status.warnings or ():
        first, *rest = _wrapped("Warning", f"{age(warning.time)} ago, {warning.reason}: {warning.message}", room)
        first.stylize("yellow", 0, _MARGIN)
        top += [first, *rest]
    failure, log = _failure(job, room)
    spare = (height or 100) - len(top) - len(failure)
    log = log[len(log) - max(0, min(len(log), spare, max(4, spare - _CHART_ROWS[-1] - 2))) :]
    rows = min(_CHART_ROWS[-1], spare - len(log) - 2)
    lines = top + (_chart(status, room, rows) if rows in _CHART_ROWS else []) + failure + log
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def _row(label: str, *parts: str | Text) -> Text:
    return Text.assemble((label.ljust(_MARGIN), "bold"), *parts)


def _wrapped(label: str, text: str, room: int, most: int | None = None) -> Iterator[Text]:
    for line in textwrap.wrap(plain(text), room, max_lines=most, placeholder=" …", break_on_hyphens=False):
        yield _row(label, line)
        label = ""


def _listed(label: str, items: list[str], room: int) -> Iterator[Text]:
    """A line breaks between items, not between a name and its value."""
    text = ", ".join(item.replace(" ", "\xa0") for item in items)
    return (Text(row.plain.replace("\xa0", " "), spans=row.spans) for row in _wrapped(label, text, room, 3))


def _title(job: TrainingJob) -> Text:
    status = job.status
    phase = (describe_phase(status), f"bold {_COLOURS.get(status.phase, 'yellow')}")
    return Text.assemble((plain(job.metadata.name), "bold"), "  ", phase, "  ", describe_life(job))


def _progress(status: JobStatus, room: int) -> Iterator[Text]:
    if not (progress := status.progress):
        return
    label, share = "Progress", share_done(status)
    running = status.phase == "Running"
    if share is not None:
        size, share = max(10, room - 28), min(share, 1)
        left = f"  about {span(progress.seconds_left)} left" if running and progress.seconds_left else ""
        bar = Text("█" * int(share * size), _COLOURS.get(status.phase, "yellow")) + Text(
            "░" * (size - int(share * size)), "dim"
        )
        yield _row(label, bar, f" {int(share * 100):3}%{left}")
        label = ""
    rate = describe_rate(progress) if running else ""
    yield from _wrapped(label, ", ".join(filter(None, [progress.summary, rate])), room)
    yield from _listed("Metrics", [describe_metrics({name: value}) for name, value in progress.metrics.items()], room)


def _time(status: JobStatus, room: int) -> Iterator[Text]:
    spent = describe_time(status)
    queued = spent.pop("queued", None)
    parts = list(spent.values())
    if parts and (useful := describe_useful(status)):
        parts[0] = f"{useful}: {parts[0]}"
    if queued:
        parts.append(f"and also {queued}" if parts else queued)
    yield from _listed("Time", parts, room)


def _ranks(job: TrainingJob, pods: list[Json], room: int) -> Iterator[Text]:
    ranks, label = job.status.ranks, "Pods"
    if ranks.total:
        failed = f" ({ranks.failed_indexes.replace(',', ', ')})" if ranks.failed else ""
        yield from _wrapped("Ranks", ranks.summary + failed, room, 1)
        yield from _rank_map(job.status, room)
    cells = [pod_row(job, pod) for pod in pods]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield _row(label, "  ".join(map(str.ljust, row, widths))[:room])
        label = ""


def _rank_map(status: JobStatus, room: int) -> Iterator[Text]:
    ranks = status.ranks
    across = 64 if room >= 70 else 32 if room >= 38 else 8
    each = 2 ** max(0, math.ceil(math.log2(ranks.total / (2 * across))))
    shown = rank_map(ranks, each)
    if ranks.total <= 16:
        yield _row("", Text("  ").join(Text.assemble(f"{rank}", _STATES[state]) for rank, state in enumerate(shown)))
        return
    for first in range(0, len(shown), across):
        yield _row(
            "", f"{first * each:>4} ", Text.assemble(*(_STATES[state] for state in shown[first : first + across]))
        )
    key = "  ".join(f"{_STATES[state][0]} {words}" for state, words in RANK_STATES.items() if state in shown)
    yield _row("", Text(f"     {key}" + (f"  ({each} ranks to a mark)" if each > 1 else ""), "dim"))


def _chart(status: JobStatus, room: int, rows: int) -> list[Text]:
    metric, points = curves.decode((status.progress and status.progress.curve) or "")
    if len(points) < 2:
        return []
    values = [value for _, value in points]
    scale = {0: f"{max(values):.3g}", rows - 1: f"{min(values):.3g}"}
    drawn = draw_curve(points, room - 1, rows)
    lines = [
        Text.assemble(f"{scale.get(at, ''):>9} ", ("┤" if at in scale else "│", "dim"), (row, "cyan"))
        for at, row in enumerate(drawn)
    ]
    first, last = str(points[0][0]), str(points[-1][0])
    name = plain(metric)[: room // 2].center(max(0, room - 1 - len(first) - len(last)))
    return [Text(), *lines, Text.assemble(" " * (_MARGIN + 1), (first, "dim"), (name, "bold"), (last, "dim"))]


def _failure(job: TrainingJob, room: int) -> tuple[list[Text], list[Text]]:
    """The latest one, and its last lines."""
    status = job.status
    if not status.failures:
        return [], []
    last, lines = status.failures[-1], [Text()]
    current = bool(status.message) and status.message.startswith(last.message[:60])
    if not current:
        earlier = f" ({len(status.failures) - 1} before it)" if status.failures[1:] else ""
        lines += _wrapped("Failure", f"{age(last.time)} ago{earlier}: {last.message}", room, 3)
    rank = f" --rank {last.rank}" if last.rank is not None else ""
    role = f" --role {last.role}" if last.role not in (None, "trainer") else ""
    lines.append(_row("Log", f"paddlecrew logs {plain(shlex.quote(reference_to(job)))}{role}{rank}"))
    tail = plain(last.log_tail or "").expandtabs(4).splitlines()[-10:] if current else []
    log = [_row("", Text(line, "dim")) for line in tail]
    for line in log:
        line.truncate(room + _MARGIN, overflow="ellipsis")
    return lines, log


_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_BLANK = 0x2800


def draw_curve(points: Points, width: int, height: int) -> list[str]:
    """`points` has two or more, with rising positions."""
    values = [value for _, value in points]
    first, last, low, high = points[0][0], points[-1][0], min(values), max(values)
    across, down = 2 * width - 1, 4 * height - 1
    placed = [
        ((position - first) / (last - first) * across, (high - value) / (high - low) * down if high > low else down / 2)
        for position, value in points
    ]
    cells = [[0] * width for _ in range(height)]
    for (x0, y0), (x1, y1) in pairwise(placed):
        steps = int(max(x1 - x0, abs(y1 - y0))) + 1
        for step in range(steps + 1):
            x, y = round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps)
            cells[y // 4][x // 2] |= _DOTS[x % 2][y % 4]
    return ["".join(chr(_BLANK + cell) if cell else " " for cell in row) for row in cells]
