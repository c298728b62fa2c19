"""Notices a gang that has gone quiet, and names the rank that the others wait for or gave up on."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from paddlecrew.protocol.messages import RankReport

from ..context import Context, Member
from .faults import Fault, Suspect
from .lost_pods import ANSWER_SECONDS
from .signatures import SIGNATURES

_DEFAULT_SECONDS = 1800
# It may be a long scoring, or an endless loop.
_LIMITS_OF_MERE_COMPUTING = 10
_FRAME = re.compile(r'File "([^"]+)", line (\d+) in (\S+)')
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[.\d]*/|/paddlecrew_probe/|^<frozen |/bin/[^/.]+$")
_WAITS_FOR_PEERS = re.compile(r"paddle/distributed/|torch/distributed/")
_IN_BACKWARD_PASS = re.compile(r"^ in \w*backward ")
_LOST_PEERS = {signature.reason for signature in SIGNATURES if signature.echo}
_TIMED_OUT = re.compile(r"\bTIMEOUT\b|[Tt]ime[ds] out|operation timeout|timeouted|Socket Timeout")


def stall_due(ctx: Context, gang: list[Member]) -> float:
    """When the gang will have been quiet for too long, by what its agents have reported so far."""
    seconds = ctx.spec.recovery.stall_seconds or (_DEFAULT_SECONDS if ctx.status.progress else None)
    if not seconds:
        return math.inf
    answering = _answering(ctx, gang)
    received = [member.received for member in answering if member.received and member.rank_reports]
    if not received or len(received) < len(answering):
        return math.inf
    ranks = [(rank, each.offset) for each in received for rank in each.report.ranks]
    active_at = max(rank.active_at + offset for rank, offset in ranks)
    busy_at = max((rank.busy_at + offset for rank, offset in ranks if rank.busy_at), default=active_at)
    return max(active_at, min(busy_at, active_at + seconds * (_LIMITS_OF_MERE_COMPUTING - 1))) + seconds


def is_stalled(ctx: Context, gang: list[Member], due: float) -> bool:
    # Output is reported only with heartbeats, so each agent must have said that it is still quiet.
    return ctx.passed(due) and all(each.received and each.received.at >= due for each in _answering(ctx, gang))


def stall_timers(ctx: Context, gang: list[Member], due: float) -> Iterator[float]:
    # A mere heartbeat wakes nobody, so the ones that would confirm a stall are looked for.
    yield ctx.now + 1 if ctx.passed(due) else due
    yield from (member.silent_since + ANSWER_SECONDS for member in gang)


def _answering(ctx: Context, gang: list[Member]) -> list[Member]:
    return [member for member in gang if not ctx.passed(member.silent_since + ANSWER_SECONDS)]


def stall_fault(gang: list[Member]) -> Fault | None:
    suspects = _suspects(gang)
    if not suspects:
        return None
    member, number, rank, _ = suspects[0]
    what = f"seems stuck{_own_place(rank.stack)}: the job showed no progress, output or other work for too long"
    hint = "raise recovery.stallSeconds if such pauses are normal"
    quiet_since = max(each.at for each in suspects)
    return Fault(member, "Stalled", f"{what}; {hint}", quiet_since, number, log_tail=rank.stack or rank.log_tail)


def missing_rank(gang: list[Member], echoes: list[Fault]) -> Fault | None:
    """When ranks have failed only for want of a peer: the one that they waited for, if it stands out."""
    waited = [fault for fault in echoes if fault.reason in _LOST_PEERS]
    if not waited:
        return None
    at, trainers = min(fault.at for fault in waited), [member for member in gang if member.traits.runs_to_completion]
    # A peer that is late gives a timeout. One that has gone gives a closed connection.
    suspects = _suspects(gang) if any(_TIMED_OUT.search(fault.log_tail) for fault in waited) else []
    if suspects and not _is_in_collective(suspects[0].rank):
        member, number, rank, _ = suspects[0]
        alike = sum(_place(each.rank.stack) == _place(rank.stack) for each in suspects)
        if 2 * alike <= sum(len(each.ranks) for each in trainers):
            where = f"it was{place}" if (place := _own_place(rank.stack)) else "it gave no stack, so it may be frozen"
            what = f"kept its peers waiting until they timed out; {where}"
            return Fault(member, "RankMissing", what, at, number, log_tail=rank.stack or rank.log_tail)
    for member in trainers:
        for number, rank in member.reported_ranks:
            if rank.state in ("succeeded", "idle"):
                what = "exited 0 while its peers still needed it; give all ranks the same number of steps"
                return Fault(member, "RankMissing", what, at, number)
    return None


def _suspects(gang: list[Member]) -> list[Suspect]:
    """The ranks that lived when the agents were asked for stacks, with the likeliest to be stuck first."""
    suspects = [
        Suspect(member, number, rank, rank.active_at + member.received.offset)
        for member in gang
        if member.received and member.traits.runs_to_completion
        for number, rank in member.reported_ranks
        if rank.stack is not None
    ]
    alike = Counter(_place(each.rank.stack) for each in suspects)
    # The stuck one is not in a collective, stands where few others do, and is furthest behind.
    return sorted(
        suspects,
        key=lambda each: (
            _is_in_collective(each.rank),
            # Gradients are reduced inside it, with no frame of their own.
            bool(_IN_BACKWARD_PASS.search(_place(each.rank.stack))),
            alike[_place(each.rank.stack)],
            bool(each.rank.stack),
            (each.rank.progress and each.rank.progress.step) or 0,
            each.at,
        ),
    )


def _is_in_collective(rank: RankReport) -> bool:
    return bool(_WAITS_FOR_PEERS.search(_main_thread(rank.stack)))


def _main_thread(stack: str | None) -> str:
    # faulthandler lists the oldest thread last.
    return (stack or "").strip().rpartition("\n\n")[2]


def _place(stack: str | None) -> str:
    return _describe(_FRAME.search(_main_thread(stack)))


def _own_place(stack: str | None) -> str:
    """The innermost frame of the user's own code, if there is one."""
    own = (frame for frame in _FRAME.finditer(_main_thread(stack)) if not _LIBRARY.search(frame[1]))
    return _describe(next(own, None)) or _place(stack)


def _describe(frame: re.Match[str] | None) -> str:
    return f" in {frame[3]} ({frame[1][-80:]}:{frame[2]})" if frame else ""
