"""Draws histories: a panel for each metric, and a colour for each job."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from paddlecrew.client.errors import NotFoundError, PaddlecrewError
from paddlecrew.protocol.curves import Points

from .history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

FEW_POINTS = 30
# A longer curve is drawn faintly, under the means of so many stretches.
_SMOOTH_POINTS = 150
_DASHES = ("-", "--", ":", "-.")


def new_figure() -> "Figure":
    try:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure
    except ImportError:
        raise PaddlecrewError("plots need matplotlib; install it with: pip install 'paddlecrew[plot]'") from None

    class Picture(Figure):
        def _repr_png_(self) -> bytes:
            """A notebook shows a figure by itself only once pyplot is in use."""
            from io import BytesIO

            self.savefig(image := BytesIO(), format="png")
            return image.getvalue()

    figure = Picture(layout="constrained", dpi=110)
    FigureCanvasAgg(figure)
    return figure


def draw(figure: "Figure", histories: Mapping[str, History], metrics: Sequence[str]) -> None:
    known = list(dict.fromkeys(metric for history in histories.values() for metric in history.curves))
    if not known:
        raise NotFoundError(f"{', '.join(histories)} reported no metrics; a rank writes them to $PADDLECREW_PROGRESS")
    if unknown := [metric for metric in metrics if metric not in known]:
        raise NotFoundError(f"no metric {unknown[0]} was reported; there are {', '.join(known)}")
    shown = list(dict.fromkeys(metrics)) or known
    columns = min(len(shown), 2 if len(shown) <= 4 else 3)
    rows, legend_rows = math.ceil(len(shown) / columns), math.ceil(len(histories) / (columns + 1))
    figure.set_size_inches(max(7, 5 * columns), 3.6 * rows + 0.25 * legend_rows + 0.2)
    lines = {}
    for place, metric in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place)
        having = {name: history for name, history in histories.items() if metric in history.curves}
        for number, name in enumerate(histories):
            if name in having:
                lines[name] = _curve(axes, having[name].curves[metric], number)
        _style_axes(axes, metric, having, mark_restarts=len(histories) == 1)
    if len(histories) == 1:
        figure.suptitle(next(iter(histories)), parse_math=False)
    else:
        names = [name for name in histories if name in lines]
        handles, labels = [lines[name] for name in names], [name.replace("$", r"\$") for name in names]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns + 1, frameon=False)


def smoothed(points: Points) -> list[tuple[float, float]]:
    """Empty for a curve that is short enough as it is."""
    if len(points) <= 2 * _SMOOTH_POINTS:
        return []
    size = len(points) // _SMOOTH_POINTS
    parts = [points[start : start + size] for start in range(0, len(points), size)]
    return [(sum(x for x, _ in part) / len(part), sum(y / len(part) for _, y in part)) for part in parts]


def needs_log_scale(values: Sequence[float]) -> bool:
    return min(values) > 0 and max(values) > 100 * min(values)


def _curve(axes: "Axes", points: Points, number: int) -> "Line2D":
    colour, dashes = f"C{number % 10}", _DASHES[number // 10 % len(_DASHES)]
    if means := smoothed(points):
        axes.plot(*zip(*points, strict=True), color=colour, alpha=0.2, linewidth=0.6)
    drawn = means or points
    marker = "o" if len(points) <= FEW_POINTS else ""
    return axes.plot(*zip(*drawn, strict=True), color=colour, linestyle=dashes, marker=marker, markersize=3.5)[0]


def _style_axes(axes: "Axes", metric: str, histories: Mapping[str, History], mark_restarts: bool) -> None:
    from matplotlib.ticker import MaxNLocator

    values = [value for history in histories.values() for _, value in history.curves[metric]]
    if needs_log_scale(values):
        axes.set_yscale("log")
    axes.set_title(metric, parse_math=False)
    axes.set_xlabel(" or ".join(sorted({history.axis for history in histories.values()})))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    restarts = [position for history in histories.values() for position in history.restarts] if mark_restarts else []
    marks = [axes.axvline(position, color="grey", linestyle=":", linewidth=1) for position in restarts]
    if marks:
        axes.legend(marks[:1], ["restart"], frameon=False)
