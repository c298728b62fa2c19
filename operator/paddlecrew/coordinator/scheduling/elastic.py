"""Which trainer pods take part: all that the spec asks for or, with minReplicas, those that there is room for."""

import math
from collections.abc import Iterator

from paddlecrew.protocol.messages import Orders

from ..context import Context, Member
from ..failure.bad_nodes import avoid_nodes
from ..failure.lost_pods import loss_timers, pod_loss
from ..failure.policy import may_restart_to_grow
from ..status.indexes import places_of
from ..status.warnings import warn
from .readiness import ASSEMBLY_SECONDS, QUEUED, first_report_due, is_ready, pending_reason, problem_of, ready_due

# The scheduler may be about to find room, as when a pod that we removed is still terminating.
_PATIENCE_SECONDS = 5
# Pods that arrive one by one must not restart the job one by one.
GROWTH_SECONDS = 30
_TROUBLE_SECONDS = 60


def can_do_without(ctx: Context, members: list[Member]) -> bool:
    trainer = ctx.spec.trainer
    optional = trainer.replicas - (trainer.min_replicas or trainer.replicas)
    return len(members) <= optional and all(member.traits.trains for member in members)


def is_enough(ctx: Context, absent: list[Member]) -> bool:
    return can_do_without(ctx, absent) and all(ctx.passed(_awaited_until(ctx, member)) for member in absent)


def arrival_timers(ctx: Context, members: list[Member]) -> Iterator[float]:
    """When each of them will count as silent or lost, and when the job stops waiting for it."""
    yield from loss_timers(members)
    yield from map(first_report_due, members)
    if ctx.spec.trainer.min_replicas:
        yield from (_awaited_until(ctx, member) for member in members)


def joiner_timers(ctx: Context, joiners: list[Member]) -> Iterator[float]:
    yield from arrival_timers(ctx, joiners)
    for joiner in joiners:
        if joiner.worker:
            yield from (ready_due(ctx, joiner), ctx.since + GROWTH_SECONDS, joiner.worker.created_at + GROWTH_SECONDS)


def _awaited_until(ctx: Context, member: Member) -> float:
    if problem_of(ctx, member):
        return ctx.now
    wait = pending_reason(ctx, member)
    if not wait and not (ctx.status.started and member.worker and is_dead(ctx, member)):
        placed_at = member.worker and member.worker.scheduled_at
        return max(placed_at, ctx.since) + ASSEMBLY_SECONDS if placed_at else math.inf
    since = member.worker.created_at if member.worker else ctx.since
    return since + (_PATIENCE_SECONDS if wait and wait.reason in QUEUED else _TROUBLE_SECONDS)


def is_dead(ctx: Context, joiner: Member) -> bool:
    worker = joiner.worker
    # One that waits for a node has no agent that could be silent.
    has_begun = worker and (joiner.received or worker.termination or worker.deleting or worker.gone)
    return (
        bool(has_begun and pod_loss(ctx, joiner)) or ctx.passed(ready_due(ctx, joiner)) or bool(problem_of(ctx, joiner))
    )


def _is_resized_group(ctx: Context) -> bool:
    """It was admitted at one size, so all its pods must queue again."""
    return ctx.group is not None and ctx.group.trainers not in (0, ctx.spec.trainer.replicas)


def keep_joiners(ctx: Context, trainers: list[Member]) -> list[Member]:
    """Keeps a worker ready for each place that the running attempt does without."""
    if _is_resized_group(ctx):
        return []
    taken = {member.index for member in trainers}
    joiners = ctx.bystanders([index for index in places_of(ctx.spec, ctx.status) if index not in taken])
    for joiner in joiners:
        if not joiner.worker:
            ctx.create(joiner)
        elif is_dead(ctx, joiner):
            # Its successor may need its name, so comes once it is gone, and not in a hot loop.
            if ctx.passed(joiner.worker.created_at + GROWTH_SECONDS):
                ctx.remove(joiner.worker)
            if joiner.worker.attempt < ctx.status.attempt:
                ctx.create(joiner)
    ctx.order(joiners, Orders("hold", ctx.status.attempt, watch=[]))
    note_problems(ctx, joiners)
    return joiners


def note_problems(ctx: Context, joiners: list[Member]) -> None:
    problems = [(joiner, problem) for joiner in joiners if (problem := problem_of(ctx, joiner))]
    if problems:
        avoid_nodes(ctx.status, {joiner.worker.node for joiner, _ in problems if joiner.worker and joiner.worker.node})
        joiner, problem = problems[0]
        warn(ctx, problem.reason, f"The job trains on without {joiner.title()}, which is replaced: {problem.message}")


def must_resize(ctx: Context, trainers: list[Member], joiners: list[Member]) -> bool:
    places = set(places_of(ctx.spec, ctx.status))
    if _is_resized_group(ctx) or any(member.index not in places for member in trainers):
        return True
    if ctx.spec.trainer.min_replicas and not may_restart_to_grow(ctx):
        return False
    # One that is stuck on a lost node keeps its name, and only the next attempt has another for its successor.
    newcomers = [joiner.worker for joiner in joiners if joiner.worker and joiner.worker.attempt == ctx.status.attempt]
    if any(worker.deleting and worker.unreachable for worker in newcomers):
        return True
    ready = [joiner for joiner in joiners if is_ready(ctx, joiner) and not is_dead(ctx, joiner)]
    absent = [joiner for joiner in joiners if not is_ready(ctx, joiner) or is_dead(ctx, joiner)]
    if not ready or not is_enough(ctx, absent):
        return False
    return not absent or ctx.passed(ctx.since + GROWTH_SECONDS)
