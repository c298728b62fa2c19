"""Finds the faults of ranks that crashed, and of servers that never listened."""

import math
import re
import signal
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

from ..context import Context, Member
from .bad_nodes import DEVICE_FAULTS
from .diagnosis import diagnose, ends_in_exception
from .faults import ITS_COMMAND, Fault, Suspect
from .signatures import KILLED

_LISTEN_SECONDS = 600
_MOST_DIAGNOSED = 32
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")
_diagnose = lru_cache(maxsize=256)(diagnose)


def rank_faults(ctx: Context, gang: list[Member]) -> list[Fault]:
    faults = [_fault(ctx, each) for each in _first_of_each_kind(_ended(gang, "failed"))]
    faults += [fault for member in gang if (fault := _scheduler_fault(ctx, member))]
    if faults and all(fault.echo for fault in faults):
        # The rank that began it may have been so slow to exit that we stopped it.
        stopped = [each for each in _ended(gang, "stopped") if each.rank.log_tail or each.rank.diagnosis]
        raised = [
            each
            for each in _first_of_each_kind(stopped)
            if each.rank.diagnosis or ends_in_exception(each.rank.log_tail)
        ]
        faults += [_fault(ctx, each) for each in raised]
    return faults + [_never_listened(ctx, member) for member in gang if ctx.passed(listen_due(ctx, member))]


def _ended(gang: list[Member], state: str) -> list[Suspect]:
    return [
        Suspect(member, number, rank, (rank.ended_at or 0) + member.received.offset)
        for member in gang
        if member.received
        for number, rank in member.reported_ranks
        if rank.state == state
    ]


def _first_of_each_kind(ended: list[Suspect]) -> list[Suspect]:
    """Thousands of ranks abort alike, and reading all their logs would take seconds. The culprit is a rare kind."""
    if len(ended) <= _MOST_DIAGNOSED:
        return ended
    kinds = defaultdict(list)
    for each in sorted(ended, key=lambda each: each.at):
        reason = each.rank.diagnosis and each.rank.diagnosis.reason
        kinds[each.rank.exit_code, reason, _NUMBERS.sub("", each.rank.log_tail[-300:])[-60:]].append(each)
    earliest = list(kinds.values())[: _MOST_DIAGNOSED // 2]
    rarest = sorted(kinds.values(), key=len)[: _MOST_DIAGNOSED // 2]
    return [kind[0] for kind in earliest + rarest]


def _fault(ctx: Context, ended: Suspect) -> Fault:
    rank = ended.rank
    # Of a process that was not the agent's child, the end may be known without its code.
    code = (rank.exit_code or None) if rank.leftover else rank.exit_code
    signature, what = _diagnose(code, rank.log_tail, bool(rank.progress and rank.progress.loss_not_finite), rank.signal)
    reason, final = signature.reason, signature.final
    echo = signature.echo or (signature is KILLED and code == 128 + signal.SIGABRT)
    if rank.leftover and rank.state == "failed":
        what = f"{ITS_COMMAND} did not fail, but {rank.leftover} {what}"
    if own := rank.diagnosis:
        reason, final, echo = own.reason[:64], not own.retry, own.reason == "PserverLost"
        what = f": {own.message}" if own.message else "failed"
    # Only a pod that asked for a GPU can blame its node for seeing none.
    spec = ctx.spec.roles().get(ended.member.role)
    final = final or (reason == "GpuNotVisible" and not (spec and (spec.gpu or spec.template or ctx.spec.template)))
    unfit = reason in DEVICE_FAULTS
    return Fault(
        ended.member, reason, what, ended.at, ended.number, code, rank.log_tail, final=final, echo=echo, unfit=unfit
    )


def _scheduler_fault(ctx: Context, member: Member) -> Fault | None:
    """It runs the ranks' script, and fails when one of them does, so it is blamed only if none has."""
    process = member.report and member.report.failed_scheduler
    if not process or not member.received:
        return None
    fault = _fault(ctx, Suspect(member, 0, process, (process.ended_at or 0) + member.received.offset))
    return replace(fault, what=f"lost MindSpore's scheduler process, which {fault.what.lstrip(': ')}", echo=True)


def listen_due(ctx: Context, member: Member) -> float:
    """When a server that has started must have opened its port."""
    ranks = member.rank_reports if member.traits.serves else []
    if not ranks or ranks[0].listened or ranks[0].state == "failed":
        return math.inf
    return max(ctx.since, ctx.snapshot.listening_since) + (ctx.spec.recovery.stall_seconds or _LISTEN_SECONDS)


def _never_listened(ctx: Context, member: Member) -> Fault:
    what = "never listened on its port; its command must start a server when TRAINING_ROLE is PSERVER"
    return Fault(
        member, "PserverNeverListened", what, ctx.now, member.ranks[0], log_tail=member.rank_reports[0].log_tail
    )
