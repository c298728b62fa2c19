"""Sums the agents' reports up as the status' ranks, progress, resumed and results."""

import math
from collections import defaultdict
from functools import lru_cache

from paddlecrew.api.status import Progress, Ranks, Resumed
from paddlecrew.protocol import curves
from paddlecrew.protocol.messages import MAX_METRIC_NAME, MAX_METRICS, RankProgress, RankReport

from ..context import Context, Member
from ..text import head, plain
from .indexes import abridge_indexes, format_indexes, parse_indexes

_WORDS = {"running": "running", "succeeded": "done", "failed": "failed"}
_MOST_RESULTS, _LONGEST_PATH = 8, 300


def rank_states(ctx: Context, members: list[Member]) -> dict[int, str]:
    """By rank, for those that have started. The stored status stands in for agents that have not been heard."""
    stored = ctx.status.ranks
    remembered = {
        "running": stored.running_indexes,
        "succeeded": stored.succeeded_indexes,
        "failed": stored.failed_indexes,
    }
    states = {rank: state for state, indexes in remembered.items() for rank in parse_indexes(indexes)}
    return states | {number: rank.state for member in members for number, rank in member.reported_ranks}


def update_ranks(ctx: Context, trainers: list[Member]) -> None:
    total = sum(len(member.ranks) for member in trainers)
    store_ranks(ctx, total, rank_states(ctx, trainers))


def store_ranks(ctx: Context, total: int, states: dict[int, str]) -> None:
    groups = defaultdict(list)
    for rank, state in states.items():
        groups["running" if state == "idle" else state].append(rank)
    shown = [(len(groups[state]), word) for state, word in _WORDS.items() if groups[state]] or [(0, "running")]
    ctx.status.ranks = Ranks(
        total=total,
        running=len(groups["running"]),
        succeeded=len(groups["succeeded"]),
        failed=len(groups["failed"]),
        running_indexes=abridge_indexes(groups["running"]),
        succeeded_indexes=format_indexes(groups["succeeded"]),
        failed_indexes=abridge_indexes(groups["failed"]),
        summary=", ".join(f"{number}/{total} {word}" for number, word in shown) if total else "",
    )


def update_progress(ctx: Context, trainers: list[Member]) -> None:
    ranks = [rank for member in trainers for rank in member.rank_reports]
    reported = [rank.progress for rank in ranks if rank.progress]
    if not reported or not trainers[0].report:
        return
    metrics: dict[str, float] = {}
    for each in reported:
        for name, value in each.metrics.items():
            if name not in metrics and len(metrics) < MAX_METRICS and math.isfinite(value):
                metrics[name] = value
    lead, at_work = next((each for each in reported if not each.inferred), reported[0]), _at_work(ranks)
    slowest = _slowest(at_work, lead)
    # Often only rank 0 prints, so the others know neither the pass nor the totals.
    pass_ = lead.pass_ if slowest.pass_ is None else slowest.pass_
    passes, steps = slowest.passes or lead.passes or ctx.spec.passes, slowest.steps or lead.steps
    counters = (("pass", pass_, passes), ("step", slowest.step, steps))
    running = [rank.progress for rank in ranks if rank.progress and rank.state == "running"]
    left = max((each.seconds_left for each in at_work if each.seconds_left is not None), default=None)
    stored = ctx.status.progress and ctx.status.progress.curve
    ctx.status.progress = Progress.model_validate(
        {
            "pass": pass_,
            "passes": passes,
            "step": slowest.step,
            "steps": steps,
            "metrics": {head(name, MAX_METRIC_NAME): float(f"{value:.6g}") for name, value in metrics.items()},
            "samplesPerSecond": _rate(sum(each.samples_per_second or 0 for each in running)),
            "stepsPerSecond": _rate(slowest.steps_per_second or 0) if slowest in running else None,
            "secondsLeft": round(float(f"{left:.2g}")) if left is not None and 0 <= left < 1e9 else None,
            "curve": _join_curves(stored or "", reported[0].curve[: curves.LONGEST_SKETCH]) or None,
            "summary": ", ".join(
                f"{word} {done}" + (f"/{of}" if of else "") for word, done, of in counters if done is not None
            ),
        }
    )


def position_of(progress: Progress | RankProgress, furthest: list[int]) -> list[int]:
    """A program may count its steps anew in each pass, and name its pass only at the end of one."""
    return [progress.pass_ or furthest[0], progress.step or 0]


def update_outputs(ctx: Context, trainers: list[Member]) -> None:
    """Where the ranks resumed, and where their results are."""
    status, ranks = ctx.status, [rank for member in trainers for rank in member.rank_reports]
    if resumed := next((rank.resumed for rank in ranks if rank.resumed), None):
        status.resumed = Resumed(
            checkpoint=plain(resumed.checkpoint)[:_LONGEST_PATH],
            step=resumed.step if resumed.step is None or 0 <= resumed.step < 2**53 else None,
            code_changed=resumed.code_changed,
            arguments_changed=resumed.arguments_changed,
        )
    if results := next((rank.results for rank in ranks if rank.results), None):
        status.results = [plain(path)[:_LONGEST_PATH] for path in results[:_MOST_RESULTS]]


def _at_work(ranks: list[RankReport]) -> list[RankProgress]:
    """Of the ranks that the job still waits for or, when it waits for none, of all."""
    reporting = [rank for rank in ranks if rank.progress]
    reporting = [rank for rank in reporting if rank.progress and not rank.progress.inferred] or reporting
    # Where rank 0 alone loads the checkpoint and sends it on, the others count from 0.
    counted = [rank for rank in reporting if rank.resumed or not reporting[0].resumed]
    unfinished = [rank for rank in counted if rank.state not in ("succeeded", "idle")]
    return [rank.progress for rank in unfinished or counted if rank.progress]


def _slowest(ranks: list[RankProgress], lead: RankProgress) -> RankProgress:
    placed = [each for each in ranks if each.step is not None] or [each for each in ranks if each.pass_ is not None]
    # Shards may differ in length, and a program may count its steps anew in each pass.
    by_pass, by_share = all(each.pass_ is not None for each in placed), all(each.steps for each in placed)
    return min(
        placed,
        key=lambda each: ((each.pass_ or 0) * by_pass, (each.step or 0) / ((by_share and each.steps) or 1)),
        default=lead,
    )


def _rate(rate: float) -> float | None:
    return float(f"{rate:.3g}") if 0 < rate < math.inf else None


@lru_cache(maxsize=1024)
def _join_curves(stored: str, reported: str) -> str:
    """The agent knows only this attempt, whose steps replace those of earlier ones that it repeats."""
    (known, points), (metric, fresh) = curves.decode(stored), curves.decode(reported)
    if not fresh:
        return stored
    metric = head(metric, MAX_METRIC_NAME)
    curves.cut(points, fresh[0][0] if metric == known else 0)
    return curves.encode(metric, points + fresh)
