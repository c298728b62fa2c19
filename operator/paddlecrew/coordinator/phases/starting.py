"""Before an attempt starts: gets a ready worker into every place."""

from collections.abc import Iterator

from paddlecrew.protocol.messages import Orders

from ..context import STARTING, Context, Member
from ..failure.faults import Fault, root_cause
from ..failure.lost_pods import awaits_kubelet, pod_loss
from ..failure.restarts import fail_attempt, next_attempt
from ..scheduling.deadlock import give_way_if_due
from ..scheduling.elastic import arrival_timers, is_enough
from ..scheduling.output_conflict import output_conflict
from ..scheduling.pod_groups import blocks_successor, must_regroup, replace_all_workers, termination_due
from ..scheduling.preflight import preflight_fault
from ..scheduling.readiness import explain_pending, is_ready, pending_reason, ready_due, seconds_to_get_ready
from ..scheduling.replacement import exclusion_ends, is_outdated
from ..scheduling.spares import keep_spares
from ..status.indexes import format_in_order, places_of
from ..status.progress import update_ranks
from ..types import Worker


def assemble(ctx: Context) -> None:
    status, obstacle = ctx.status, output_conflict(ctx) or ctx.snapshot.obstacle
    if obstacle and not obstacle.retry:
        ctx.enter("Failed", obstacle.reason, obstacle.message)
        return
    spares = keep_spares(ctx, running=[])
    gang = ctx.gang(places_of(ctx.spec, ctx.status))
    trainers = [member for member in gang if member.traits.trains]
    late_at = [ready_due(ctx, member) for member in gang]
    ctx.wake_at([ctx.since, *late_at, *arrival_timers(ctx, gang), *_replacement_timers(ctx, gang)])
    spent: list[Member] = []
    fit: list[Member] = []
    for member in gang:
        if member.worker:
            (spent if _is_unusable(ctx, member, member.worker) else fit).append(member)

    # A worker of this attempt has its successor's name, so the attempt ends with it.
    spent_now = [member for member in spent if member.worker and member.worker.attempt == status.attempt]
    if any(awaits_kubelet(ctx, member) for member in spent_now):
        return
    faults = [fault for member in spent_now if (fault := pod_loss(ctx, member, awaited=True))]
    if ctx.passed(min(late_at)):
        faults += [_lateness(ctx, member) for member in fit if ctx.passed(ready_due(ctx, member))]
    if cause := root_cause(faults) or preflight_fault(ctx, gang, fit):
        fail_attempt(ctx, cause)
        return
    if spent_now:
        next_attempt(ctx)
        return
    if must_regroup(ctx, gang, fit, spent):
        replace_all_workers(ctx)
        return

    # A status holds whole microseconds, so the time at which a new job was taken up may be rounded into the future.
    due = ctx.moment() >= ctx.moment(ctx.since)
    for member in spent + [member for member in gang if not member.worker]:
        if member.worker:
            ctx.remove(member.worker)
        if due and not (member.worker and blocks_successor(ctx, member.worker)):
            ctx.create(member, apart=bool(spares) and member.traits.trains)
    ctx.order(fit, Orders("hold", status.attempt))

    ready = {member for member in fit if is_ready(ctx, member)}
    absent = [member for member in gang if member not in ready]
    if due and is_enough(ctx, absent):
        _start(ctx, [member.index for member in trainers if member in ready])
        return
    update_ranks(ctx, trainers)
    if not due and status.reason == "GaveWay":
        return
    if explain_pending(ctx, gang):
        give_way_if_due(ctx, gang)
    else:
        why = status.restart_cause or STARTING
        ctx.explain(why.reason, why.message)


def _replacement_timers(ctx: Context, gang: list[Member]) -> Iterator[float]:
    for worker in (member.worker for member in gang if member.worker):
        yield exclusion_ends(ctx, worker)
        if worker.group:
            yield termination_due(ctx, worker)


def _is_unusable(ctx: Context, member: Member, worker: Worker) -> bool:
    return is_outdated(ctx, member, worker) or pod_loss(ctx, member, awaited=True) is not None


def _lateness(ctx: Context, member: Member) -> Fault:
    wait = pending_reason(ctx, member)
    what = f"was not ready after {seconds_to_get_ready(member) // 60} minutes" + (f": {wait.message}" if wait else "")
    return Fault(member, wait.reason if wait else "NotReady", what, ctx.now, unfit=True)


def _start(ctx: Context, indexes: list[int]) -> None:
    ctx.enter(ctx.stage)
    if ctx.status.outcome:
        ctx.status.outcome.step_started = True
    gang = ctx.status.gang
    gang.members, gang.revision, gang.since = format_in_order(indexes), ctx.revision, ctx.moment()
    gang.gave_way = None
    ctx.status.replicas = len(indexes)
    update_ranks(ctx, ctx.members("trainer", indexes))
