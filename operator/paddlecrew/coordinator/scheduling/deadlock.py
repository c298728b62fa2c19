"""Two jobs that each hold a part of what the other lacks would wait for ever, so the younger gives way."""

import random

from ..context import Context, Member
from ..failure.restarts import next_attempt
from ..types import BlockedJob
from .elastic import can_do_without

# The scheduler may be about to find room.
_PATIENCE_SECONDS = 5
# After this long, what stands idle goes to any job that lacks it, since this one may never fit.
_LONGEST_PATIENCE = 900
_LONGEST_LOOK = 30
# The scheduler leaves a pod that did not fit alone for up to 10 s.
_PAUSE_SECONDS = (15, 20)


def give_way_if_due(ctx: Context, gang: list[Member]) -> None:
    mine = ctx.decision.blocked = _blocked(ctx, gang)
    if not mine or not mine.holds:
        return
    # Nobody tells this job of a new rival, so it looks again in any case: less often once it has waited for long.
    due = ctx.now + min(max(_PATIENCE_SECONDS, (ctx.now - mine.since) / 2), _LONGEST_LOOK)
    gave_way = ctx.status.gang.gave_way or 0
    for rival in ctx.snapshot.rivals:
        if rival.job_key == mine.job_key or not rival.lacks & mine.holds:
            continue
        # An older job may be waiting for other nodes than these, so each time in vain doubles the patience.
        deadlocked = rival.seniority < mine.seniority and rival.holds & mine.lacks
        patience = (
            min(_PATIENCE_SECONDS * 2 ** min(gave_way, 10), _LONGEST_PATIENCE) if deadlocked else _LONGEST_PATIENCE
        )
        due = min(due, max(mine.since + patience, rival.since + _PATIENCE_SECONDS))
    if not ctx.passed(due):
        ctx.wake_at([due])
        return
    next_attempt(ctx, pause=random.Random(f"{mine.job_key} {ctx.status.attempt}").uniform(*_PAUSE_SECONDS))
    ctx.status.gang.first_kept_attempt, ctx.status.gang.gave_way = ctx.status.attempt, gave_way + 1
    ctx.explain("GaveWay", "Only some pods found room, and another job needs it, so they have left; trying again soon")


def _blocked(ctx: Context, gang: list[Member]) -> BlockedJob | None:
    job, obstacle = ctx.snapshot.job, ctx.snapshot.obstacle
    workers = [each.worker for each in gang if each.worker and not (each.worker.deleting or each.worker.gone)]
    placed = [worker for worker in workers if worker.node]
    quota = frozenset([f"the quota of {job.metadata.namespace}"])
    lacks = frozenset[str]().union(*(worker.lacks for worker in workers))
    if obstacle and obstacle.reason == "QuotaExceeded":
        lacks |= quota
    if not lacks or can_do_without(ctx, [each for each in gang if not (each.worker and each.worker.node)]):
        return None
    if all(worker.lacks for worker in workers):
        # Others have taken what it gave back. A pod that the scheduler has yet to look at does not show that.
        ctx.status.gang.gave_way = None
    started = ctx.status.start_time.timestamp() if ctx.status.start_time else ctx.now
    return BlockedJob(
        job.key,
        (-max((worker.priority for worker in workers), default=0), started, f"{job.metadata.name} {job.key}"),
        max([ctx.since, *(worker.scheduled_at or worker.created_at for worker in workers)]),
        quota.union(*(worker.uses for worker in placed)) if workers else frozenset(),
        lacks,
    )
