"""When a job needs a new place in its queue or gang scheduler, and when it gives an old one up."""

from ..context import Context, Member
from ..failure.restarts import next_attempt
from ..types import Reservations, Worker

_END_SECONDS = 15


def replace_all_workers(ctx: Context) -> None:
    """Gives up every worker, and so their group."""
    # Their successors must not need the names of those that are still terminating.
    if any(worker.attempt == ctx.status.attempt for worker in ctx.snapshot.workers.values()):
        next_attempt(ctx)
    ctx.status.gang.first_kept_attempt, ctx.status.gang.places = ctx.status.attempt, None


def must_regroup(ctx: Context, gang: list[Member], fit: list[Member], spent: list[Member]) -> bool:
    group, first = ctx.group, ctx.status.gang.first_kept_attempt
    if any(each.worker and each.worker.attempt >= first and each.worker.group != group for each in gang):
        return True
    if not group or not group.queue or len(fit) == len(gang) or first == ctx.status.attempt:
        return False
    # Kueue admits a replacement only while another pod keeps the group alive, and once its forerunner has ended.
    lost = [each.worker for each in spent if each.worker and each.worker.attempt >= first]
    return not any(each.worker and each.worker.node for each in fit) or any(_ends_group(ctx, each) for each in lost)


def _ends_group(ctx: Context, worker: Worker) -> bool:
    if worker.termination and worker.termination.reason == "Preempted":
        return True
    return blocks_successor(ctx, worker) and (worker.unreachable or ctx.passed(termination_due(ctx, worker)))


def termination_due(ctx: Context, worker: Worker) -> float:
    """Until when a queued group waits for a worker that is being replaced."""
    return ctx.since + worker.grace_seconds + _END_SECONDS


def blocks_successor(ctx: Context, worker: Worker) -> bool:
    """Kueue would delete the successor as one too many."""
    queued = worker.group and worker.group.queue and worker.group == ctx.group
    return bool(queued) and not (worker.released or worker.gone or (worker.deleting and not worker.node))


def reservations(ctx: Context) -> Reservations | None:
    wanted = None if ctx.status.finished or ctx.status.phase == "Suspended" else ctx.group
    former = [worker for worker in ctx.snapshot.workers.values() if worker.group and worker.group != wanted]
    if not former and not ctx.spec.scheduling:
        return None
    # Kueue deletes an abandoned group's pods, so one whose pods stay for their logs is left to end by itself.
    staying = {worker.group for worker in former if not (worker.deleting or worker.gone)}
    stuck = {worker.group for worker in former if worker.deleting and worker.unreachable and not worker.gone}
    groups = frozenset(worker.group for worker in former if worker.group)
    return Reservations(wanted, groups, groups - (staying - stuck))
