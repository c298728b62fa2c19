"""Notices a gang that has gone quiet, tells a hang from a pause, and names the rank that the others wait for."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from paddlecrew.protocol.messages import Orders, RankReport

from ..context import Context, Member
from ..status.warnings import warn
from .faults import Fault, Suspect
from .lost_pods import ANSWER_SECONDS
from .signatures import SIGNATURES

_DEFAULT_SECONDS = 1800
# It may be a long scoring, or an endless loop.
_LIMITS_OF_MERE_COMPUTING = 10
# A pause is unusual once it has lasted this long, and twice as long as any before.
_UNUSUAL_SECONDS = 60
_LONGEST_KNOWN_PAUSE = 86_400
_STUCK = {"frozen": "is frozen by a stop signal", "deadlocked": "is deadlocked"}
_FRAME = re.compile(r'File "([^"]+)", line (\d+) in (\S+)')
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[.\d]*/|/paddlecrew_probe/|^<frozen |/bin/[^/.]+$")
_WAITS_FOR_PEERS = re.compile(
    r"(paddle|torch)/distributed/|torch/nn/parallel/distributed.py\S* line \d+ in _(distributed|sync)_"
)
_IN_BACKWARD_PASS = re.compile(r"^ in \w*backward ")
_LOST_PEERS = {signature.reason for signature in SIGNATURES if signature.echo}
_TIMED_OUT = re.compile(r"\bTIMEOUT\b|[Tt]ime[ds] out|operation timeout|timeouted|Socket Timeout")


def stall_due(ctx: Context, gang: list[Member]) -> float:
    """When the gang will have been quiet for too long, by what its agents have reported so far."""
    seconds = ctx.spec.recovery.stall_seconds or (_DEFAULT_SECONDS if ctx.status.progress else None)
    if not seconds:
        return math.inf
    active_at, busy_at = _last_work(ctx, gang)
    limit = max(active_at, min(busy_at, active_at + seconds * (_LIMITS_OF_MERE_COMPUTING - 1))) + seconds
    if ctx.spec.recovery.stall_seconds or not _hangs(ctx, gang):
        return limit
    return min(limit, max(active_at, busy_at) + _patience(ctx, gang))


def _last_work(ctx: Context, gang: list[Member]) -> tuple[float, float]:
    """When a rank last showed work, and when one last computed. Infinite while that is not known."""
    answering = _answering(ctx, gang)
    received = [member.received for member in answering if member.received and member.rank_reports]
    if not received or len(received) < len(answering):
        return math.inf, math.inf
    ranks = [(rank, each.offset) for each in received for rank in each.report.ranks]
    active_at = max(rank.active_at + offset for rank, offset in ranks)
    return active_at, max((rank.busy_at + offset for rank, offset in ranks if rank.busy_at), default=active_at)


def _pauses(gang: list[Member]) -> list[float]:
    return [rank.longest_pause for member in gang for rank in member.rank_reports if rank.longest_pause is not None]


def _patience(ctx: Context, gang: list[Member]) -> float:
    """For how long the gang may be quiet before that is unusual. Until its steps are steady, nothing is."""
    return max(_UNUSUAL_SECONDS, 2 * (ctx.status.gang.longest_pause or 0)) if _pauses(gang) else math.inf


def learn_pace(ctx: Context, gang: list[Member]) -> None:
    """A rank also pauses while a peer works, so the gang has paused no longer than the rank that paused least."""
    pause = min(_pauses(gang), default=0)
    if max(_UNUSUAL_SECONDS / 2, ctx.status.gang.longest_pause or 0) < pause < _LONGEST_KNOWN_PAUSE:
        ctx.status.gang.longest_pause = math.ceil(pause)


def _hangs(ctx: Context, gang: list[Member]) -> bool:
    """Whether some rank cannot go on, and all the others wait for it. No length of silence proves that."""
    if _answering(ctx, gang) != gang or any(member.report and member.report.volume_hangs for member in gang):
        return False
    ranks = [rank for member in gang if member.traits.runs_to_completion for rank in member.rank_reports]
    others = [rank for rank in ranks if rank.state == "running" and rank.standstill not in _STUCK]
    has_stuck = any(rank.state == "running" and rank.standstill in _STUCK for rank in ranks)
    return has_stuck and bool(others) and all(map(_waits_for_peers, others))


def _waits_for_peers(rank: RankReport) -> bool:
    # A collective on a GPU returns at once, and the rank spins wherever it next needs a result.
    return rank.standstill == "spinning" or _is_in_collective(rank) or _is_in_backward_pass(rank)


def look_into_pause(ctx: Context, gang: list[Member]) -> None:
    """For as long as an unusual pause lasts, the agents are asked for stacks. The first answer makes a warning."""
    quiet_since, patience = _last_work(ctx, gang)[0], _patience(ctx, gang)
    due = quiet_since + patience
    if not is_stalled(ctx, gang, due):
        ctx.wake_at(stall_timers(ctx, gang, due))
        return
    ctx.order(gang, Orders("hold", ctx.status.attempt, stacks=True))
    # What the ranks do next comes with mere heartbeats.
    ctx.wake_at([ctx.now + ANSWER_SECONDS])
    ranks = [rank for member in _answering(ctx, gang) for rank in member.rank_reports if rank.state == "running"]
    warned = any(
        each.reason == "StepsStopped" and each.time.timestamp() > quiet_since for each in ctx.status.warnings or ()
    )
    if not warned and all(rank.stack is not None for rank in ranks) and (suspects := _suspects(gang)):
        member, number, rank, _ = suspects[0]
        if any(each.report and each.report.volume_hangs for each in gang):
            what = "the volume does not answer"
        else:
            state = _STUCK.get(rank.standstill or "", "is" if rank.stack else "gave no stack")
            what = f"{member.title(number)} {state}{_own_place(rank.stack)}"
        step = f" after step {ctx.status.progress.step}" if ctx.status.progress and ctx.status.progress.step else ""
        pause = f"In attempt {ctx.status.attempt}, the job showed no work for {patience:.0f} s{step}"
        warn(ctx, "StepsStopped", f"{pause}; {what}. The stacks are in the pods' logs", number)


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
    if rank.standstill in _STUCK:
        what = f"{_STUCK[rank.standstill]}{_own_place(rank.stack)}, so the job could not go on"
        hint = "set recovery.stallSeconds with `paddlecrew update` if such pauses are normal"
    else:
        what = f"seems stuck{_own_place(rank.stack)}: the job showed no progress, output or other work for too long"
        hint = "raise recovery.stallSeconds with `paddlecrew update` if such pauses are normal"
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
            each.rank.standstill not in _STUCK,
            _is_in_collective(each.rank),
            _is_in_backward_pass(each.rank),
            alike[_place(each.rank.stack)],
            bool(each.rank.stack),
            (each.rank.progress and each.rank.progress.step) or 0,
            each.at,
        ),
    )


def _is_in_collective(rank: RankReport) -> bool:
    return bool(_WAITS_FOR_PEERS.search(_main_thread(rank.stack)))


def _is_in_backward_pass(rank: RankReport) -> bool:
    """Gradients are reduced inside it, with no frame of their own."""
    return bool(_IN_BACKWARD_PASS.search(_place(rank.stack)))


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
