"""The table of `paddlecrew top`. Of a large job it has the typical rank, and those that differ most from it."""

from collections.abc import Callable
from statistics import median_low
from typing import Any

from paddlecrew.client.inspection.top import RankUsage

from .files import shown, size_text

_MOST_ROWS = 16
# Twice the longest that an agent takes between two reports.
_SILENT_SECONDS = 60


def _percent(share: float) -> str:
    return f"{share:.0%}"


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "step": ("STEP", str),
    "step_seconds": (
        "STEP TIME",
        lambda seconds: f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.1f} s",
    ),
    "loading": ("LOADING", _percent),
    "computing": ("COMPUTING", _percent),
    "waiting": ("WAITING", _percent),
    "cores": ("CORES", lambda cores: f"{cores:.1f}"),
    "memory": ("MEMORY", size_text),
    "gpu": ("GPU", _percent),
    "gpu_memory": ("GPU MEMORY", size_text),
}
_SHARES = ("loading", "computing", "waiting", "gpu")
_AMOUNTS = ("step_seconds", "cores", "memory", "gpu_memory")


def table(ranks: list[RankUsage], everything: bool) -> tuple[list[list[str]], str]:
    """The rows, and a line on those that are left out."""
    figures = [name for name in _FIGURES if any(getattr(rank, name) is not None for rank in ranks)]
    has_trouble = any(map(_trouble, ranks))

    def row(rank: RankUsage, title: str = "") -> list[str]:
        cells = ["-" if (value := getattr(rank, name)) is None else _FIGURES[name][1](value) for name in figures]
        place = [title or f"{rank.role}-{rank.rank}", rank.node or "-"]
        return [shown(each) for each in (*place, *cells, *[_trouble(rank)] * has_trouble)]

    titles = ["RANK", "NODE", *(_FIGURES[name][0] for name in figures), *["STATE"] * has_trouble]
    if everything or len(ranks) <= _MOST_ROWS:
        return [titles, *map(row, ranks)], ""
    typical = {role: _typical([rank for rank in ranks if rank.role == role]) for role in {rank.role for rank in ranks}}
    odd = sorted(ranks, key=lambda rank: _oddness(rank, typical[rank.role]), reverse=True)[: _MOST_ROWS - len(typical)]
    medians = [row(typical[role], f"median {role}") for role in sorted(typical, reverse=True)]
    rest = f"These {len(odd)} of {len(ranks):,} ranks differ most from the median. --all shows every rank."
    return [titles, *medians, *map(row, odd)], rest


def _trouble(rank: RankUsage) -> str:
    if rank.state != "running":
        return rank.state or "no report"
    return f"silent for {rank.age:.0f}s" if rank.age and rank.age > _SILENT_SECONDS else ""


def _typical(ranks: list[RankUsage]) -> RankUsage:
    known = {name: [value for rank in ranks if (value := getattr(rank, name)) is not None] for name in _FIGURES}
    medians: dict[str, Any] = {name: median_low(values) if values else None for name, values in known.items()}
    return ranks[0]._replace(node=None, state="running", age=None, **medians)


def _oddness(rank: RankUsage, typical: RankUsage) -> float:
    """From 0 to 1 by the figure that differs most, and more for a rank that is in another state."""
    differences = [2.0 * bool(_trouble(rank))]
    for name in (*_SHARES, *_AMOUNTS):
        own, usual = getattr(rank, name), getattr(typical, name)
        if own is not None and usual is not None and own != usual:
            differences.append(abs(own - usual) / (1 if name in _SHARES else max(abs(own), abs(usual))))
    return max(differences)
