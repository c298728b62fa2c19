"""The coordinator's entry point: hands the job to the code for its phase."""

from contextlib import nullcontext

from paddlecrew.api.status import JobStatus
from paddlecrew.protocol.messages import Orders
from paddlecrew.protocol.roles import ROLES

from .context import STARTING, Context
from .phases.finished import clean_up, release_worker
from .phases.finishing import begin_finishing, finishing, ranks_hold_pods, release_ranks
from .phases.preparing import install_again_if_due, prepared_at, update_prepare_status
from .phases.running import supervise
from .phases.starting import assemble
from .phases.stopping import enter_suspended
from .scheduling.deadline import count_active_time, deadline_of, fail_if_overdue
from .scheduling.pod_groups import replace_all_workers, reservations
from .scheduling.readiness import explain_hung_volume
from .status.conditions import set_phase_conditions, stamp_conditions
from .status.indexes import places_of
from .status.progress import rank_states, store_ranks
from .status.time_account import forget_furthest, open_account, update_account
from .types import Decision, Snapshot


def decide(snapshot: Snapshot) -> Decision:
    ctx, before = Context(snapshot), snapshot.job.status
    status = ctx.status
    status.observed_generation = snapshot.job.metadata.generation
    if before.finished:
        stamp_conditions(ctx)
        clean_up(ctx)
        ctx.decision.reservations = reservations(ctx)
        return ctx.decision
    open_account(ctx)
    status.start_time = status.start_time or ctx.whole_second()
    status.output_dir, status.spares = snapshot.job.output_dir, None
    with finishing(ctx, status.outcome) if status.outcome else nullcontext():
        _advance(ctx)
    update_prepare_status(ctx, before)
    explain_hung_volume(ctx)
    if status.finished:
        status.completion_time, status.spares = ctx.whole_second(), None
        ended = {rank: state for rank, state in rank_states(ctx, []).items() if state != "running"}
        store_ranks(ctx, status.ranks.total, ended)
        # The step would write to a folder that is another job's.
        if ctx.spec.finish and not status.outcome and status.reason != "OutputInUse":
            status.completion_time = None
            begin_finishing(ctx)
    count_active_time(ctx)
    ctx.wake_at([deadline_of(ctx)])
    set_phase_conditions(ctx)
    update_account(ctx, before)
    if _milestone(status) != _milestone(before):
        # Only what is stored may have effects, so these wait for the next decision.
        return Decision(status, wake_at=snapshot.now)
    _remove_surplus(ctx)
    ctx.decision.reservations = reservations(ctx)
    return ctx.decision


def _advance(ctx: Context) -> None:
    status = ctx.status
    if status.started:
        supervise(ctx)
    elif ctx.spec.suspend:
        _suspend(ctx)
    elif status.phase == "Suspended":
        install_again_if_due(ctx)
        _begin_afresh(ctx)
        ctx.enter("Pending", STARTING.reason, STARTING.message)
    elif status.outcome and not ctx.spec.finish:  # It was edited out.
        ctx.enter("Succeeded")
    elif not (fail_if_overdue(ctx) or (status.outcome and ranks_hold_pods(ctx))):
        status.gang.since = status.gang.since or ctx.moment()
        install_again_if_due(ctx)
        assemble(ctx)


def _milestone(status: JobStatus) -> object:
    return status.phase, status.started, status.attempt, status.gang.first_kept_attempt, status.holds("Installed")


def _suspend(ctx: Context) -> None:
    replace_all_workers(ctx)
    store_ranks(ctx, 0, {})
    enter_suspended(ctx)


def _begin_afresh(ctx: Context) -> None:
    """Whoever resumes a job may have mended it, or changed how it counts its steps."""
    gang = ctx.status.gang
    gang.since, gang.quick_failures = ctx.moment(), 0
    gang.free_restarts = gang.imposed_restarts = None
    if gang.revision != ctx.revision:
        gang.furthest = gang.diverged_rank = None
        forget_furthest(ctx)


def _remove_surplus(ctx: Context) -> None:
    """Removes the workers that no place is left for."""
    status, prepared = ctx.status, prepared_at(ctx)
    # A step's pod stays for its logs.
    present = [role for role, traits in ROLES.items() if traits.is_step or traits.phase == ctx.stage]
    trainers = set(places_of(ctx.spec, status))
    places = {role: trainers if ROLES[role].trains else range(ctx.spec.replicas_of(role)) for role in present}
    if status.outcome:
        release_ranks(ctx, status.outcome)
    for worker in ctx.snapshot.workers.values():
        if status.outcome and not worker.traits.finishes:
            continue
        if status.phase == "Suspended" or ctx.newest_workers[worker.role, worker.index] is not worker:
            ctx.remove(worker)
        elif worker.traits.installs and prepared:
            release_worker(ctx, worker, Orders("exit", status.attempt, succeeded=True), prepared)
        # A spare has orders. So has a member that the job was scaled down from, which goes once the gang has stopped.
        elif worker.index not in places.get(worker.role, ()) and worker.name not in ctx.decision.orders:
            ctx.remove(worker)
        received = ctx.snapshot.received.get(worker.name) if worker.deleting else None
        if received and received.report.attempt < status.attempt and received.report.state != "halted":
            # Its node was given up. If that returns, the kubelet will ask the ranks to save over newer work.
            ctx.decision.orders[worker.name] = Orders("exit", status.attempt)
