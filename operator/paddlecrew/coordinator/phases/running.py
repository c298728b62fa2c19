"""Follows a started attempt: runs the pservers, then the trainers, and sees whether it is over."""

from paddlecrew.protocol.messages import Orders, Peer

from ..context import STARTING, Context, Member
from ..failure.crashes import rank_faults
from ..failure.faults import Fault
from ..failure.lost_pods import pod_loss
from ..failure.policy import PolicyResult
from ..failure.restarts import fail_job
from ..failure.signatures import DIVERGED
from ..failure.stalls import is_stalled
from ..scheduling.deadline import is_overdue
from ..scheduling.elastic import keep_spares, must_resize
from ..scheduling.rank_table import rank_table
from ..scheduling.readiness import explain_pending, is_ready
from ..status.conditions import set_condition
from ..status.indexes import parse_indexes
from ..status.progress import rank_states, store_ranks, update_progress
from ..status.warnings import take_notices
from ..text import count
from .stopping import stop

# A rank that raised an exception closes its sockets, and so aborts its peers, well before it exits.
_ECHO_SECONDS = 2
# Stopping it would lose the exit code that a rule asks for.
_EXIT_CODE_SECONDS = 20
_WORRY_SECONDS = 30


def supervise(ctx: Context) -> None:
    gang = ctx.status.gang
    if ctx.preparing:
        pservers, workers = [], ctx.members("prepare", [0])
    else:
        pservers, workers = ctx.pservers(), ctx.members("trainer", parse_indexes(gang.members))
    if gang.revision != ctx.revision:
        # Edited right after a suspension: the spec no longer says who is in the gang.
        everyone = workers + ctx.members("pserver", [index for role, index in ctx.newest_workers if role == "pserver"])
        gang.stopping = "Request"
        stop(ctx, everyone, everyone, [])
        return
    states, spares = rank_states(ctx, workers), []
    if not ctx.preparing:
        spares = keep_spares(ctx, workers)
        store_ranks(ctx, sum(len(member.ranks) for member in workers), states)
        update_progress(ctx, workers)
        take_notices(ctx, workers)
        _note_divergence(ctx, workers)
    if all(states.get(rank) in ("succeeded", "idle") for member in workers for rank in member.ranks):
        _finish(ctx, workers, states)
        return

    # What has finished can be lost without harm.
    busy_workers = [member for member in workers if any(states.get(rank) != "succeeded" for rank in member.ranks)]
    busy = [member for member in pservers if _state(member) != "succeeded"] + busy_workers
    faults = rank_faults(ctx, busy)
    if not gang.stopping:
        if any(pod_loss(ctx, member) for member in busy):
            gang.stopping = "Fault"
        elif faults:
            gang.stopping = None if _awaits_culprit(ctx, workers, faults) else "Fault"
        elif ctx.spec.suspend or is_overdue(ctx) or must_resize(ctx, workers, spares):
            gang.stopping = "Request"
        elif is_stalled(ctx, busy):
            gang.stopping = "Stall"
    if gang.stopping:
        stop(ctx, pservers + workers, busy, faults)
    else:
        _run(ctx, pservers, workers)
        _explain_running(ctx, busy, spares)


def _awaits_culprit(ctx: Context, workers: list[Member], faults: list[Fault]) -> bool:
    if not all(fault.echo for fault in faults):
        return False
    alive = any(rank.state == "running" for member in workers if member.report for rank in member.report.ranks)
    by_code = any(rule.exit_codes for rule in ctx.spec.recovery.rules or ())
    patience = _EXIT_CODE_SECONDS if by_code else _ECHO_SECONDS
    return alive and not ctx.passed(min(fault.at for fault in faults) + patience)


def _state(member: Member) -> str | None:
    return member.report.ranks[0].state if member.report and member.report.ranks else None


def _note_divergence(ctx: Context, trainers: list[Member]) -> None:
    """It is stored, since the rank's pod may be lost, and a later attempt may find nothing left to train."""
    gang = ctx.status.gang
    for number, rank in (each for member in trainers for each in member.reported_ranks):
        if rank.progress and rank.progress.loss_not_finite:
            if rank.state in ("succeeded", "idle") and gang.diverged_rank is None:
                gang.diverged_rank = number
        elif number == gang.diverged_rank and rank.progress and "loss" in rank.progress.metrics:
            gang.diverged_rank = None


def _finish(ctx: Context, workers: list[Member], states: dict[int, str]) -> None:
    if ctx.preparing:
        ctx.enter("Pending", STARTING.reason, STARTING.message)
        set_condition(ctx, "Prepared", True, "Prepared", "The prepare step succeeded.")
        ctx.status.gang.since = ctx.moment()
        return
    store_ranks(ctx, len(states), dict.fromkeys(states, "succeeded"))
    number = ctx.status.gang.diverged_rank
    if diverged := next((member for member in workers if number in member.ranks), None):
        # No rule applies: a restart would only resume at the end.
        what = f"finished, but its last loss was NaN or infinite; {DIVERGED.hint}"
        fail_job(ctx, Fault(diverged, DIVERGED.reason, what, ctx.now, number), PolicyResult("Fail"))
        return
    helpers = "; the processes that they left running were stopped" if "idle" in states.values() else ""
    ctx.enter("Succeeded", "Completed", f"{count(len(states), 'rank')} finished{helpers}")


def _run(ctx: Context, pservers: list[Member], workers: list[Member]) -> None:
    gang = pservers + workers
    ctx.order(gang, Orders("hold", ctx.status.attempt))
    listening = all(member.report and member.report.ranks and member.report.ranks[0].listened for member in pservers)
    due = [member for member in (gang if listening else pservers) if member.report and not member.report.ranks]
    if due and all(is_ready(ctx, member) for member in gang):
        trainers = [] if ctx.preparing else _peers(workers)
        table, limit = rank_table(ctx, workers), ctx.spec.recovery.max_restarts
        ctx.order(
            due, Orders("run", ctx.status.attempt, trainers, _peers(pservers), rank_table=table, max_restarts=limit)
        )


def _peers(members: list[Member]) -> list[Peer]:
    return [Peer(member.index, member.report.address, member.report.ports) for member in members if member.report]


def _only_leftovers(busy: list[Member]) -> str | None:
    reports = [member.report for member in busy if member.report and member.role != "pserver"]
    left = [rank.leftover for report in reports for rank in report.ranks if rank.state != "succeeded"]
    return left[0] if left and all(left) else None


def _explain_running(ctx: Context, busy: list[Member], spares: list[Member]) -> None:
    if silent := next((member for member in busy if ctx.silent_for(member, _WORRY_SECONDS)), None):
        ctx.explain("AgentNotReporting", f"{silent.title()} has stopped reporting; its ranks may still be training")
    elif any(rank.progress and rank.progress.loss_not_finite for m in busy if m.report for rank in m.report.ranks):
        ctx.explain("LossNotFinite", "The latest loss is not finite; lower the learning rate, or clip the gradients")
    elif leftover := _only_leftovers(busy):
        ctx.explain("WaitingForLeftovers", f"The command has exited 0; waiting for {leftover}, which it left running")
    elif explain_pending(ctx, spares):
        size = f"{ctx.status.replicas} of {ctx.spec.trainer.replicas}"
        ctx.explain(ctx.status.reason, f"Training on {size} pods. {ctx.status.message}")
    else:
        ctx.explain()
