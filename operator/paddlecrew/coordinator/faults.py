"""Finds what has gone wrong with a member, and which of several faults came first."""

import math
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from paddlecrew.inpod.protocol import RankReport

from .nodes import DEVICE_FAULTS
from .signatures import KILLED, diagnose
from .turn import Member, Turn
from .world import Ending

# An agent that has new orders answers within milliseconds.
ANSWER_SECONDS = 10
# Silence alone may be a fault of the way to the operator, which training does not need.
_LONGEST_SILENCE = 600
# On top of the grace period, for an agent that still reports but hangs on its volume.
_STOP_SECONDS = 15
_LISTEN_SECONDS = 600

_diagnose = lru_cache(maxsize=256)(diagnose)


@dataclass(frozen=True)
class Fault:
    member: Member
    reason: str
    # The rest of a sentence that begins with the culprit.
    what: str
    at: float
    rank: int | None = None
    exit_code: int | None = None
    log_tail: str = ""
    disruption: bool = False
    final: bool = False
    echo: bool = False
    # The pod is in order but must not take part again.
    unfit: bool = False

    @property
    def message(self) -> str:
        return f"{self.member.title(self.rank)}{'' if self.what.startswith(':') else ' '}{self.what}"


def root_cause(faults: list[Fault]) -> Fault | None:
    return min(faults, key=lambda fault: (fault.echo, fault.at), default=None)


def is_stuck(turn: Turn, member: Member) -> bool:
    heard, worker = member.heard, member.worker
    if not heard or not worker or heard.report.state == "halted":
        return False
    overdue = heard.following_since + worker.grace_seconds + _STOP_SECONDS
    return heard.report.state == "stuck" or (heard.following.startswith("stop") and turn.passed(overdue))


def loss_of(turn: Turn, member: Member, awaited: bool = False) -> Fault | None:
    """Whether the member's worker is of no more use. `awaited` says that its agent owes an answer to an order."""
    ending = _ending(turn, member, awaited)
    if not ending:
        return None
    # The last sign of life, since peers abort long before a loss shows.
    at = member.heard.at if member.heard else turn.since
    if member.heard and member.heard.report.leaving_at:
        at = member.heard.report.leaving_at + member.heard.offset
    return Fault(
        member,
        ending.reason,
        ending.message,
        at,
        rank=member.ranks[0] if len(member.ranks) == 1 else None,
        exit_code=ending.exit_code,
        log_tail=ending.log_tail,
        disruption=ending.disruption,
        # Being stuck comes of being stopped, so something else began it.
        echo=ending.reason == "Stuck",
        unfit=ending.reason in ("Stuck", "NodeLost", "AgentLost"),
    )


def _ending(turn: Turn, member: Member, awaited: bool) -> Ending | None:
    worker = member.worker
    if worker and worker.ending:
        return worker.ending
    if not worker or worker.gone or worker.deleting or (member.heard and member.heard.report.leaving_at):
        return Ending("PodDeleted", "lost its pod, which was deleted", disruption=True)
    if is_stuck(turn, member):
        return Ending("Stuck", "could not be stopped; a volume or a driver may hang")
    if worker.unreachable and turn.silent_for(member, ANSWER_SECONDS / 2):
        return Ending("NodeLost", "was lost with its node", disruption=True)
    if (member.heard or turn.status.started) and turn.silent_for(
        member, ANSWER_SECONDS if awaited else _LONGEST_SILENCE
    ):
        return Ending("AgentLost", "stopped answering; its node may be down or cut off", disruption=True)
    return None


def rank_faults(turn: Turn, member: Member) -> Iterator[Fault]:
    if not member.report or not member.heard:
        return
    for number, rank in zip(member.ranks, member.report.ranks, strict=False):
        if rank.state == "failed":
            yield _failure(member, number, rank, (rank.ended_at or 0) + member.heard.offset)
        elif member.role == "pserver" and rank.state in ("running", "stopped") and _never_listened(turn, member):
            what = "never listened on its port; its command must start a server when TRAINING_ROLE is PSERVER"
            yield Fault(member, "PserverNeverListened", what, turn.now, number, log_tail=rank.log_tail)


def first_stopped_at(gang: list[Member]) -> float:
    stops = (
        (rank.ended_at or 0) + member.heard.offset
        for member in gang
        if member.report and member.heard
        for rank in member.report.ranks
        if rank.state == "stopped"
    )
    return min(stops, default=math.inf)


def _never_listened(turn: Turn, member: Member) -> bool:
    limit = turn.spec.recovery.stall_seconds or _LISTEN_SECONDS
    report = member.report
    return bool(report and not report.ranks[0].listened and turn.passed(turn.since + limit))


def _failure(member: Member, number: int, rank: RankReport, at: float) -> Fault:
    code = rank.exit_code or 0
    diverged = "\nThe last loss was not finite." if rank.progress and rank.progress.loss_not_finite else ""
    signature, what = _diagnose(code, rank.log_tail + diverged)
    reason, final = signature.reason, signature.final
    echo = signature.echo or (signature is KILLED and code == 128 + signal.SIGABRT)
    if own := rank.diagnosis:
        reason, final, echo = own.reason[:64], not own.retry, own.reason == "PserverLost"
        what = f": {own.message}" if own.message else f"failed (exit code {code})"
    unfit = reason in DEVICE_FAULTS
    return Fault(member, reason, what, at, number, code, rank.log_tail, final=final, echo=echo, unfit=unfit)
