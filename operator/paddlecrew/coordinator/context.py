"""One run of the coordinator: the world, the decision so far, and the ways to add to it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from paddlecrew.api.spec import KUEUE_LABEL, Role
from paddlecrew.api.status import Phase
from paddlecrew.protocol.messages import Diagnosis, Orders, RankReport, Report

from .text import head, sentence
from .types import Decision, Group, ReceivedReport, Snapshot, Worker

# After a restart of the host, agents need this long to give up on its predecessor and find it.
_RECONNECT_SECONDS = 20
MESSAGE_BYTES = 700
STARTING = Diagnosis("Starting", "Waiting for the pods to start")


@dataclass(frozen=True)
class Member:
    """A place in the gang, with whoever holds it."""

    role: Role
    index: int
    ranks: range
    worker: Worker | None
    received: ReceivedReport | None
    # The heard report, if it is about the current attempt.
    report: Report | None

    @property
    def reported_ranks(self) -> list[tuple[int, RankReport]]:
        """Those that have started, each with its number."""
        return list(zip(self.ranks, self.report.ranks, strict=False)) if self.report else []

    def title(self, rank: int | None = None, part: str = "") -> str:
        if self.role == "prepare":
            name = "the prepare step"
        elif rank is not None or len(self.ranks) == 1:
            name = f"{self.role} {self.ranks[0] if rank is None else rank}"
        else:
            name = f"{self.role} pod {self.index}"
        return name + part + (f" on node {self.worker.node}" if self.worker and self.worker.node else "")


class Context:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.now, self.spec = snapshot, snapshot.now, snapshot.job.spec
        self.status = snapshot.job.status.model_copy(deep=True)
        self.decision = Decision(self.status)
        self.revision = self.spec.revision
        by_age = sorted(snapshot.workers.values(), key=lambda worker: worker.attempt)
        self.newest_workers = {(worker.role, worker.index): worker for worker in by_age}

    def moment(self, at: float | None = None) -> datetime:
        return datetime.fromtimestamp(self.now if at is None else at, UTC)

    def whole_second(self, at: float | None = None) -> datetime:
        return self.moment(at).replace(microsecond=0)

    def passed(self, at: float) -> bool:
        """If it has not, the host is asked to call again then."""
        if self.now < at:
            self.decision.wake_at = min(at, self.decision.wake_at or at)
        return self.now >= at

    @property
    def since(self) -> float:
        return self.status.gang.since.timestamp() if self.status.gang.since else self.now

    @property
    def preparing(self) -> bool:
        if self.status.started:
            return self.status.phase == "Preparing"
        return self.must_prepare

    @property
    def must_prepare(self) -> bool:
        spec, holds = self.spec, self.status.holds
        return (spec.prepare is not None and not holds("Prepared")) or (spec.installs and not holds("Installed"))

    @cached_property
    def group(self) -> Group | None:
        """The one that new workers join. A started attempt keeps its own, whatever has been edited since."""
        job = self.snapshot.job
        if self.status.started:
            alike = (worker for worker in self.newest_workers.values() if (worker.role == "prepare") == self.preparing)
            newest = max(alike, key=lambda worker: worker.attempt, default=None)
            return newest.group if newest else None
        gang = self.spec.scheduling.gang if self.spec.scheduling else "none"
        queue = (job.metadata.labels or {}).get(KUEUE_LABEL, "")
        if gang == "none" and not queue:
            return None
        trainers = 0 if self.preparing else self.spec.trainer.replicas
        name = f"{job.stem}-{self.revision[:4]}-{self.status.gang.first_kept_attempt}x{trainers}"
        return Group(name, trainers, gang, queue)

    def members(self, role: Role, indexes: list[int] | range) -> list[Member]:
        each = self.spec.processes_of(role) if role in self.spec.roles() else 1
        members = []
        for position, index in enumerate(indexes):
            worker = self.newest_workers.get((role, index))
            received = self.snapshot.received.get(worker.name) if worker else None
            report = received.report if received and received.report.attempt == self.status.attempt else None
            members.append(Member(role, index, range(position * each, (position + 1) * each), worker, received, report))
        return members

    def pservers(self) -> list[Member]:
        return self.members("pserver", range(self.spec.pserver.replicas if self.spec.pserver else 0))

    def silent_for(self, member: Member, seconds: float) -> bool:
        listening = self.snapshot.listening_since
        started = (member.worker and member.worker.started_at) or listening
        since = member.received.silent_since if member.received else started
        if since is None:
            return False
        return self.passed((listening + _RECONNECT_SECONDS if since <= listening else since) + seconds)

    def explain(self, reason: str = "", message: str = "") -> None:
        self.status.reason, self.status.message = reason, head(sentence(message), MESSAGE_BYTES) if message else ""

    def enter(self, phase: Phase, reason: str = "", message: str = "") -> None:
        self.status.phase = phase
        self.explain(reason, message)

    def order(self, members: list[Member], orders: Orders) -> None:
        self.decision.orders.update({member.worker.name: orders for member in members if member.worker})

    def create(self, member: Member) -> None:
        attempt = self.status.attempt
        place = member.role if member.role == "prepare" else f"{member.role}-{member.index}"
        name = f"{self.snapshot.job.stem}-{place}" + (f"-a{attempt}" if attempt else "")
        again = member.role == "prepare" and self.status.holds("Prepared")
        self.decision.create.append(
            Worker(name, member.role, member.index, attempt, self.revision, group=self.group, only_installs=again)
        )

    def remove(self, worker: Worker) -> None:
        # The host keeps the record of a worker that is gone until it is told to remove it.
        if worker.gone or not worker.deleting:
            self.decision.remove.append(worker)
