"""Warns of what slows a job: one rank that its peers wait for, or the loading of data.

In a collective job each step takes all ranks equally long, so they are compared by the shares of a step.
"""

from statistics import median
from typing import NamedTuple

from paddlecrew.protocol.messages import Steps

from ..context import Context, Member
from .warnings import warn

SLOW_RANK, WAITS_FOR_DATA = "SlowRank", "WaitsForData"
# A difference is worth a warning if it is this share of a step, and so many standard errors more.
_LEAST_SHARE, _ERRORS = 0.1, 2.5
# Reports differ in age, and ranks whose steps differ by more are in different stages, or do not wait for each other.
_SAME_PACE = 1.3


class _Rank(NamedTuple):
    member: Member
    number: int
    steps: Steps
    # For each half of the window, so that one slow spell proves nothing.
    loading: list[float]
    waiting: list[float]


class _Slowness(NamedTuple):
    # The share of each step that the job loses to it.
    share: float
    in_loader: bool


def warn_of_bottlenecks(ctx: Context, trainers: list[Member]) -> None:
    running = [
        (member, number, rank.usage)
        for member in trainers
        for number, rank in member.reported_ranks
        if rank.state == "running" and rank.usage
    ]
    ranks = [
        _rank(member, number, steps) for member, number, usage in running if (steps := usage.steps) and _is_whole(steps)
    ]
    if not ctx.spec.pserver and len(ranks) > len(running) / 2:
        _name_slow_rank(ctx, ranks)
    _warn_of_loading(ctx, ranks, len(running))


def _is_whole(steps: Steps) -> bool:
    """A rank can use its pod's token, and so may say anything."""
    if len(steps.halves) != 2 or not all(0 <= each < 2**32 for each in steps.errors):
        return False
    return 0 < steps.median < 2**32 and all(min(each.parts) >= 0 and 0 < each.seconds < 2**32 for each in steps.halves)


def _rank(member: Member, number: int, steps: Steps) -> _Rank:
    halves = steps.halves
    loading = [each.loading / each.seconds for each in halves]
    return _Rank(member, number, steps, loading, [each.waiting / each.seconds for each in halves])


def _name_slow_rank(ctx: Context, ranks: list[_Rank]) -> None:
    if len(ranks) < 2:
        return
    # One that has been named stays so while it is slow, although another on its node may be a little slower.
    named = {each.rank for each in ctx.status.warnings or () if each.reason == SLOW_RANK}
    suspects = [rank for rank in ranks if rank.number in named]
    suspects += [
        min(ranks, key=lambda rank: (not rank.steps.sees_waits, max(rank.waiting))),
        max(ranks, key=lambda rank: min(rank.loading)),
    ]
    for rank in suspects:
        if slowness := _slowness(rank, ranks):
            lead = (
                f"{rank.member.title(rank.number)} is slow at {'loading data' if slowness.in_loader else 'computing'}"
            )
            factor, name = 1 / (1 - min(slowness.share, 0.99)), ctx.snapshot.job.metadata.name
            rest = (
                f", so each step of the job takes {factor:.1f} times as long; on a cluster, see `paddlecrew top {name}`"
            )
            _warn_once(ctx, SLOW_RANK, lead, rest, rank.number)
            return


def _slowness(rank: _Rank, ranks: list[_Rank]) -> _Slowness | None:
    peers = [
        each
        for each in ranks
        if each is not rank and 1 / _SAME_PACE < each.steps.median / rank.steps.median < _SAME_PACE
    ]
    if 2 * len(peers) < len(ranks) - 1:
        return None
    more_loading = min(rank.loading) - median(max(each.loading) for each in peers)
    loading_error = max(rank.steps.errors[0], median(each.steps.errors[0] for each in peers))
    less_waiting = waiting_error = 0.0
    if seeing := [each for each in peers if each.steps.sees_waits and rank.steps.sees_waits]:
        less_waiting = median(min(each.waiting) for each in seeing) - max(rank.waiting)
        waiting_error = max(rank.steps.errors[1], median(each.steps.errors[1] for each in seeing))
    in_loader = more_loading >= less_waiting / 2
    if less_waiting >= _LEAST_SHARE + _ERRORS * waiting_error:
        return _Slowness(less_waiting, in_loader)
    # Its loading may be all that shows. That does no harm if it still has more time to spare than its peers.
    if in_loader and more_loading >= _LEAST_SHARE + _ERRORS * loading_error and less_waiting > -_LEAST_SHARE:
        return _Slowness(more_loading, in_loader)
    return None


def _warn_of_loading(ctx: Context, ranks: list[_Rank], running: int) -> None:
    starved = [min(rank.loading) for rank in ranks if min(rank.loading) > 0.5]
    if 2 * len(starved) > running:
        advice = "give the loader more workers and the pods more cores, or prepare the data beforehand"
        _warn_once(ctx, WAITS_FOR_DATA, "", f"{median(starved):.0%} of each step goes to loading data; {advice}")


def _warn_once(ctx: Context, reason: str, lead: str, rest: str, rank: int | None = None) -> None:
    """The figures change with each report, which is no news. Only another attempt or another `lead` is."""
    lead = f"In attempt {ctx.status.attempt}, {lead}"
    if not any(each.reason == reason and each.message.startswith(lead) for each in ctx.status.warnings or ()):
        warn(ctx, reason, lead + rest, rank)
