"""Tells when a pod is lost: terminated, deleted, stuck, or silent for too long."""

import math
from collections.abc import Iterator

from ..context import Context, Member
from ..types import Termination, Worker
from .faults import Fault

# An agent that has new orders answers within milliseconds.
ANSWER_SECONDS = 10
# Once its node has stopped answering a spare, too.
_ROLL_CALL_SECONDS = 2
# An agent that hung up or said goodbye has a live node. Its kubelet will say whose fault it was, once the pod is down.
_KUBELET_SECONDS = 60
# Silence alone may be a fault of the way to the operator, which training does not need.
_LONGEST_SILENCE = 600
_NODES_FAULT = ("Stuck", "NodeLost", "AgentLost", "PodRejected", "StartError", "DeviceError")


def loss_timers(members: list[Member]) -> Iterator[float]:
    """When silence may turn into a loss."""
    for member in members:
        if member.silent_since < math.inf:
            yield from (_answer_due(member), member.silent_since + _LONGEST_SILENCE)


def _answer_due(member: Member) -> float:
    told = member.received and (member.received.hung_up or member.received.report.leaving_at)
    if member.out_of_reach and not told:
        return member.silent_since + _ROLL_CALL_SECONDS
    if member.worker and member.worker.unreachable:
        return member.silent_since + ANSWER_SECONDS / 2
    return member.silent_since + (_KUBELET_SECONDS if told else ANSWER_SECONDS)


def fails_to_answer(ctx: Context, member: Member) -> bool:
    return ctx.passed(_answer_due(member))


def awaits_kubelet(ctx: Context, member: Member) -> bool:
    """The kubelet shows a killed container at once, but an eviction only when the whole pod is down."""
    return _is_unexplained(member.worker) and not fails_to_answer(ctx, member)


def _is_unexplained(worker: Worker | None) -> bool:
    return bool(worker and worker.termination and not (worker.termination.disruption or worker.released or worker.gone))


def pod_loss(ctx: Context, member: Member, awaited: bool = False) -> Fault | None:
    """`awaited` says that its agent owes an answer to an order."""
    termination = _termination(ctx, member, awaited)
    if not termination:
        return None
    # The last sign of life, since peers abort long before a loss shows.
    at = member.received.at if member.received else ctx.since
    if member.received and member.received.report.leaving_at:
        at = member.received.report.leaving_at + member.received.offset
    return Fault(
        member,
        termination.reason,
        termination.message,
        at,
        rank=member.ranks[0] if len(member.ranks) == 1 else None,
        exit_code=termination.exit_code,
        log_tail=termination.log_tail,
        disruption=termination.disruption,
        imposed=termination.planned or termination.reason in ("Preempted", "PodDeleted"),
        # To queue again would undo an administrator's decision, or a time limit.
        final=termination.reason == "Deactivated",
        # It mostly shows when the pod is stopped for something else.
        echo=termination.reason == "Stuck",
        unfit=termination.reason in _NODES_FAULT,
    )


def _termination(ctx: Context, member: Member, awaited: bool) -> Termination | None:
    worker, said_goodbye = member.worker, member.received and member.received.report.leaving_at
    # A node that shuts down may be off before its kubelet has said why the agent was told to end.
    if worker and worker.termination and not (said_goodbye and _is_unexplained(worker)):
        return worker.termination
    if not worker or worker.gone or worker.deleting or said_goodbye:
        return Termination("PodDeleted", "lost its pod, which was deleted", disruption=True)
    if member.received and member.received.report.state == "stuck":
        return Termination("Stuck", "hangs, and cannot be stopped; a volume or a driver may be at fault")
    if (worker.unreachable or member.out_of_reach) and fails_to_answer(ctx, member):
        return Termination("NodeLost", "was lost with its node", disruption=True)
    if not member.received and not ctx.status.started:
        return None
    if ctx.passed(_answer_due(member) if awaited else member.silent_since + _LONGEST_SILENCE):
        return Termination("AgentLost", "stopped answering; its node may be down or cut off", disruption=True)
    return None
