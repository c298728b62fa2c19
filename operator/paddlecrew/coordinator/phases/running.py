"""Follows a started attempt: runs the pservers, then the trainers, and sees whether it is over."""

from paddlecrew.protocol.messages import Orders, Peer
from paddlecrew.protocol.roles import ROLES

from ..context import STARTING, Context, Member
from ..failure.crashes import listen_due, rank_faults
from ..failure.faults import Fault
from ..failure.lost_pods import loss_timers, pod_loss
from ..failure.policy import PolicyResult
from ..failure.restarts import fail_job
from ..failure.signatures import DIVERGED
from ..failure.stalls import is_stalled, learn_pace, look_into_pause, stall_due, stall_timers
from ..scheduling.deadline import deadline_of
from ..scheduling.elastic import joiner_timers, keep_joiners, must_resize
from ..scheduling.rank_table import rank_table
from ..scheduling.readiness import explain_pending, is_ready
from ..scheduling.spares import call_the_roll, keep_spares, mark_out_of_reach
from ..status.bottlenecks import warn_of_bottlenecks
from ..status.conditions import set_condition
from ..status.indexes import parse_indexes
from ..status.progress import rank_states, store_ranks, update_outputs, update_progress
from ..status.time_account import book_steps
from ..status.warnings import collect_warnings
from ..text import count
from .stopping import stop

# A rank that raised an exception closes its sockets, and so aborts its peers, well before it exits.
_ECHO_SECONDS = 2
# Stopping it would lose the exit code that a rule asks for.
_EXIT_CODE_SECONDS = 20
_WORRY_SECONDS = 30


def supervise(ctx: Context) -> None:
    gang = ctx.status.gang
    members = ctx.gang(parse_indexes(gang.members))
    pservers = [member for member in members if member.traits.serves]
    workers = [member for member in members if member.traits.runs_to_completion]
    if gang.revision != ctx.revision:
        # Edited right after a suspension: the spec no longer says who is in the gang.
        servers = [(role, index) for role, index in ctx.newest_workers if ROLES[role].serves]
        everyone = workers + [member for role, index in servers for member in ctx.members(role, [index])]
        gang.stopping = "Request"
        stop(ctx, everyone, everyone, [])
        return
    states, joiners = rank_states(ctx, workers), []
    if not ctx.runs_step:
        mark_out_of_reach(ctx, members, keep_spares(ctx, members))
        joiners = keep_joiners(ctx, workers)
        store_ranks(ctx, sum(len(member.ranks) for member in workers), states)
        update_progress(ctx, workers)
        book_steps(ctx, workers)
        update_outputs(ctx, workers)
        collect_warnings(ctx, workers)
        warn_of_bottlenecks(ctx, workers)
        _note_divergence(ctx, workers)
        learn_pace(ctx, workers)
    if all(states.get(rank) in ("succeeded", "idle") for member in workers for rank in member.ranks):
        _complete(ctx, workers, states)
        return

    # What has finished can be lost without harm.
    busy_workers = [member for member in workers if any(states.get(rank) != "succeeded" for rank in member.ranks)]
    busy = [member for member in pservers if not _has_succeeded(member)] + busy_workers
    faults = rank_faults(ctx, busy)
    culprit_due, stall_at = _culprit_due(ctx, workers, faults), stall_due(ctx, busy)
    ctx.wake_at([*joiner_timers(ctx, joiners), *(listen_due(ctx, member) for member in pservers)])
    if not gang.stopping:
        if any(pod_loss(ctx, member) for member in busy):
            gang.stopping = "Fault"
        elif faults:
            gang.stopping = "Fault" if ctx.passed(culprit_due) else None
        elif ctx.spec.suspend or ctx.passed(deadline_of(ctx)) or must_resize(ctx, workers, joiners):
            gang.stopping = "Request"
        elif is_stalled(ctx, busy, stall_at):
            gang.stopping = "Stall"
    if gang.stopping:
        stop(ctx, members, busy, faults)
        return
    _run(ctx, pservers, workers)
    look_into_pause(ctx, busy)
    call_the_roll(ctx, busy)
    _explain_running(ctx, busy, joiners)
    ctx.wake_at([culprit_due, *loss_timers(busy), *stall_timers(ctx, busy, stall_at)])
    ctx.wake_at(member.silent_since + _WORRY_SECONDS for member in busy)


def _culprit_due(ctx: Context, workers: list[Member], faults: list[Fault]) -> float:
    """While all faults are echoes: until when the rank that caused them may exit by itself."""
    only_echoes = faults and all(fault.echo for fault in faults)
    if not only_echoes or not any(rank.state == "running" for member in workers for rank in member.rank_reports):
        return ctx.now
    by_code = any(rule.exit_codes for rule in ctx.spec.recovery.rules or ())
    return min(fault.at for fault in faults) + (_EXIT_CODE_SECONDS if by_code else _ECHO_SECONDS)


def _has_succeeded(server: Member) -> bool:
    return any(rank.state == "succeeded" for rank in server.rank_reports[:1])


def _note_divergence(ctx: Context, trainers: list[Member]) -> None:
    """It is stored, since the rank's pod may be lost, and a later attempt may find nothing left to train."""
    gang = ctx.status.gang
    for number, rank in (each for member in trainers for each in member.reported_ranks):
        if rank.progress and rank.progress.loss_not_finite:
            if rank.state in ("succeeded", "idle") and gang.diverged_rank is None:
                gang.diverged_rank = number
        elif number == gang.diverged_rank and rank.progress and "loss" in rank.progress.metrics:
            gang.diverged_rank = None


def _complete(ctx: Context, workers: list[Member], states: dict[int, str]) -> None:
    if ctx.status.outcome:
        ctx.enter("Succeeded")
        return
    if ctx.runs_step:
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
    listening = all(member.rank_reports and member.rank_reports[0].listened for member in pservers)
    due = [member for member in (gang if listening else pservers) if member.report and not member.report.ranks]
    if due and all(is_ready(ctx, member) for member in gang):
        peers = _peers([member for member in workers if member.traits.trains]), _peers(pservers)
        table, limit = rank_table(ctx, workers), ctx.spec.recovery.max_restarts
        orders = Orders("run", ctx.status.attempt, *peers, rank_table=table, max_restarts=limit, variables=_result(ctx))
        ctx.order(due, orders)


def _result(ctx: Context) -> dict[str, str] | None:
    if not (outcome := ctx.status.outcome):
        return None
    told = {"RESULT": outcome.phase, "REASON": outcome.reason, "MESSAGE": outcome.message}
    return {f"PADDLECREW_{name}": text.replace("\0", "") for name, text in told.items()}


def _peers(members: list[Member]) -> list[Peer]:
    return [Peer(member.index, member.report.address, member.report.ports) for member in members if member.report]


def _only_leftovers(busy: list[Member]) -> str | None:
    ranks = [rank for member in busy if member.traits.runs_to_completion for rank in member.rank_reports]
    left = [rank.leftover for rank in ranks if rank.state != "succeeded"]
    return left[0] if left and all(left) else None


def _explain_running(ctx: Context, busy: list[Member], joiners: list[Member]) -> None:
    if silent := next((member for member in busy if ctx.passed(member.silent_since + _WORRY_SECONDS)), None):
        ctx.explain("AgentNotReporting", f"{silent.title()} has stopped reporting; its ranks may still be training")
    elif any(rank.progress and rank.progress.loss_not_finite for member in busy for rank in member.rank_reports):
        ctx.explain("LossNotFinite", "The latest loss is not finite; lower the learning rate, or clip the gradients")
    elif leftover := _only_leftovers(busy):
        ctx.explain("WaitingForLeftovers", f"The command has exited 0; waiting for {leftover}, which it left running")
    elif explain_pending(ctx, joiners):
        size = f"{ctx.status.replicas} of {ctx.spec.trainer.replicas}"
        ctx.explain(ctx.status.reason, f"Training on {size} pods. {ctx.status.message}")
    else:
        ctx.explain()
