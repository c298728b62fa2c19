"""Follows a started attempt to its end: pservers first, then trainers, and the other way round to stop."""

from paddlecrew.inpod.protocol import Orders, Peer

from .attempts import fail_attempt, next_attempt
from .conditions import set_condition
from .deadline import fail_if_overdue, is_overdue
from .faults import ANSWER_SECONDS, Fault, first_stopped_at, is_stuck, loss_of, rank_faults, root_cause
from .indexes import parse_indexes
from .sizing import must_resize, recruit_spares
from .stalls import is_stalled, stall_fault
from .tally import rank_states, store_ranks, tally_progress, tally_ranks
from .turn import Member, Turn
from .waiting import explain_wait
from .wording import count

# A rank that raised an exception closes its sockets, and so aborts its peers, well before it exits.
_ECHO_SECONDS = 2
_WORRY_SECONDS = 30


def follow(turn: Turn) -> None:
    if turn.status.gang.revision != turn.revision:
        # Suspended, edited and resumed while we were away: the spec no longer says who is in the gang.
        next_attempt(turn)
        turn.explain("SpecChanged", "Restarting with the new spec")
        return
    if turn.preparing:
        pservers, workers, spares = [], turn.members("prepare", [0]), []
    else:
        pservers, workers = turn.pservers(), turn.members("trainer", parse_indexes(turn.status.gang.members))
        spares = recruit_spares(turn, workers)
        tally_ranks(turn, workers)
        tally_progress(turn, workers)
    states = rank_states(turn, workers)
    if all(states.get(rank) in ("succeeded", "idle") for member in workers for rank in member.ranks):
        _succeed(turn, states)
        return

    # What has finished can be lost without harm.
    busy_workers = [member for member in workers if any(states.get(rank) != "succeeded" for rank in member.ranks)]
    busy = [member for member in pservers if _state(member) != "succeeded"] + busy_workers
    faults = [fault for member in busy for fault in rank_faults(turn, member)]
    stalled = not faults and is_stalled(turn, busy)
    resize = not turn.preparing and must_resize(turn, workers, spares)
    stopping = any(member.report and member.report.state != "active" for member in busy)
    lost = any(loss_of(turn, member) for member in busy)
    wanted = resize or turn.spec.suspend or is_overdue(turn)
    if wanted:
        # A rank may abort because we stopped its peer, before its own agent has the order.
        stopped_at = first_stopped_at(busy)
        faults = [fault for fault in faults if fault.at < stopped_at]
    if faults or stalled or wanted or stopping or lost:
        _stop(turn, pservers, workers, busy, faults, stalled)
    else:
        _run(turn, pservers, workers)
        _explain_running(turn, busy, spares)


def _state(member: Member) -> str | None:
    return member.report.ranks[0].state if member.report and member.report.ranks else None


def _succeed(turn: Turn, states: dict[int, str]) -> None:
    if turn.preparing:
        turn.enter("Pending", "Starting", "Waiting for the pods to start")
        set_condition(turn, "Prepared", True, "Prepared", "The prepare step succeeded.")
        turn.status.gang.since = turn.moment()
        return
    store_ranks(turn, len(states), dict.fromkeys(states, "succeeded"))
    helpers = "; idle processes that they left running were stopped" if "idle" in states.values() else ""
    turn.enter("Succeeded", "Completed", f"{count(len(states), 'rank')} finished{helpers}")


def _run(turn: Turn, pservers: list[Member], workers: list[Member]) -> None:
    gang = pservers + workers
    turn.order(gang, Orders("hold", turn.status.attempt))
    listening = all(member.report and member.report.ranks and member.report.ranks[0].listened for member in pservers)
    due = [member for member in (gang if listening else pservers) if member.report and not member.report.ranks]
    if due and all(member.report for member in gang):
        trainers = [] if turn.preparing else _peers(workers)
        turn.order(due, Orders("run", turn.status.attempt, trainers, _peers(pservers)))


def _peers(members: list[Member]) -> list[Peer]:
    return [Peer(member.index, member.report.address, member.report.ports) for member in members if member.report]


def _explain_running(turn: Turn, busy: list[Member], spares: list[Member]) -> None:
    if silent := next((member for member in busy if turn.silent_for(member, _WORRY_SECONDS)), None):
        turn.explain("AgentNotReporting", f"{silent.title()} has stopped reporting; its ranks may still be training")
    elif any(rank.progress and rank.progress.loss_not_finite for m in busy if m.report for rank in m.report.ranks):
        turn.explain("LossNotFinite", "The latest loss is not finite; lower the learning rate, or clip the gradients")
    elif explain_wait(turn, spares):
        size = f"{turn.status.replicas} of {turn.spec.trainer.replicas}"
        turn.explain(turn.status.reason, f"Training on {size} pods. {turn.status.message}")
    else:
        turn.explain()


def _stop(
    turn: Turn, pservers: list[Member], workers: list[Member], busy: list[Member], faults: list[Fault], stalled: bool
) -> None:
    """Stops the gang at once, but lays the blame only when each member has answered or is known to be lost."""
    attempt = turn.status.attempt
    stall = stall_fault(busy)
    losses = [fault for member in busy if (fault := loss_of(turn, member, awaited=True))]
    cause = root_cause(faults + losses + ([stall] if stall else []))
    halted = all(_has_halted(turn, member) for member in busy)
    if not halted:
        if (
            cause
            and cause.echo
            and any(_runs(member) for member in workers)
            and not turn.passed(cause.at + _ECHO_SECONDS)
        ):
            _run(turn, pservers, workers)
            return
        # Without all its ranks and pservers, a gang cannot save.
        broken = cause and (not cause.disruption or cause.member.role == "pserver" or cause.unfit)
        stop = Orders("stop", attempt, hurry=bool(broken or stalled), stacks=stalled or stall is not None)
        turn.order(workers, stop)
        saved = stop.hurry or all(_has_halted(turn, member) for member in workers)
        turn.order(pservers, stop if saved else Orders("hold", attempt))
        turn.explain("Stopping", "Stopping the ranks")
    elif turn.spec.suspend and not (cause and not cause.disruption):
        next_attempt(turn)
        turn.enter("Suspended")
    elif fail_if_overdue(turn):
        return
    elif cause:
        fail_attempt(turn, cause)
    else:
        next_attempt(turn)
        turn.explain("Starting", "Restarting for a change of the spec or the size")


def _runs(member: Member) -> bool:
    return bool(member.report and any(rank.state == "running" for rank in member.report.ranks))


def _has_halted(turn: Turn, member: Member) -> bool:
    worker, report = member.worker, member.report
    if not worker or worker.released or worker.gone:
        return True
    # The kubelet says why it ended a pod, and so whose fault that was, only afterwards.
    halted = report is not None and report.state == "halted" and (worker.deleting or not report.leaving_at)
    return halted or is_stuck(turn, member) or turn.silent_for(member, ANSWER_SECONDS)
