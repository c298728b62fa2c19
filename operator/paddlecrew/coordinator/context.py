"""One run of the coordinator: the snapshot, the decision so far, and the ways to add to it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property

from paddlecrew.api.spec import KUEUE_LABEL
from paddlecrew.api.status import Phase
from paddlecrew.protocol.messages import Diagnosis, Orders, RankReport, Report
from paddlecrew.protocol.roles import ROLES, Role, Traits

from .text import head, sentence
from .types import FINISH_SUFFIX, Decision, Group, ReceivedReport, Snapshot, Worker

# After a restart of the host, agents need this long to give up on its predecessor and find it.
_RECONNECT_SECONDS = 20
MESSAGE_BYTES = 700
STARTING = Diagnosis("Starting", "Waiting for the pods to start")


# Not frozen, which would make a decision about a large job a good deal slower.
@dataclass(slots=True, eq=False)
class Member:
    """A place in the gang, with whoever holds it."""

    role: Role
    index: int
    ranks: range
    worker: Worker | None
    received: ReceivedReport | None
    # The received report, if it is about the current attempt.
    report: Report | None
    # Since when its agent owes a report. Infinite if it owes none.
    silent_since: float
    # A spare gets no answer from its node.
    out_of_reach: bool = False

    @property
    def traits(self) -> Traits:
        return ROLES[self.role]

    @property
    def rank_reports(self) -> list[RankReport]:
        """In local order. Empty until its ranks have started."""
        return self.report.ranks if self.report else []

    @property
    def reported_ranks(self) -> list[tuple[int, RankReport]]:
        """The same, each with its number."""
        return list(zip(self.ranks, self.report.ranks, strict=False)) if self.report else []

    def title(self, rank: int | None = None, part: str = "") -> str:
        if self.traits.is_step:
            name = f"the {self.role} step"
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
        return datetime.fromtimestamp(self.now if at is None else at, timezone.utc)

    def whole_second(self, at: float | None = None) -> datetime:
        return self.moment(at).replace(microsecond=0)

    def passed(self, at: float) -> bool:
        return self.now >= at

    def wake_at(self, times: Iterable[float]) -> None:
        """Asks to be run again at the first of these that lies ahead. Whoever waits for a time must call this."""
        first = min([at for at in times if at > self.now], default=math.inf)
        if first < (self.decision.wake_at or math.inf):
            self.decision.wake_at = first

    @property
    def since(self) -> float:
        return self.status.gang.since.timestamp() if self.status.gang.since else self.now

    @property
    def stage(self) -> Phase:
        """The phase in which this attempt runs, or will."""
        if self.status.started:
            return self.status.phase
        return "Finishing" if self.status.outcome else "Preparing" if self.must_prepare else "Running"

    @property
    def runs_step(self) -> bool:
        return self.stage != "Running"

    @property
    def must_prepare(self) -> bool:
        spec, holds = self.spec, self.status.holds
        return (spec.prepare is not None and not holds("Prepared")) or (spec.installs and not holds("Installed"))

    @cached_property
    def group(self) -> Group | None:
        """The one that new workers join. A started attempt keeps its own, whatever has been edited since."""
        job = self.snapshot.job
        if self.status.started:
            stage = self.stage
            alike = (worker for worker in self.newest_workers.values() if worker.traits.phase == stage)
            newest = max(alike, key=lambda worker: worker.attempt, default=None)
            return newest.group if newest else None
        gang = self.spec.scheduling.gang if self.spec.scheduling else "none"
        queue = (job.metadata.labels or {}).get(KUEUE_LABEL, "")
        if gang == "none" and not queue:
            return None
        trainers = 0 if self.runs_step else self.spec.trainer.replicas
        name = f"{job.stem}-{self.revision[:4]}-{self.status.gang.first_kept_attempt}x{trainers}"
        return Group(name + FINISH_SUFFIX * bool(self.status.outcome), trainers, gang, queue)

    def gang(self, trainers: Sequence[int]) -> list[Member]:
        """All members of this attempt's stage, given the indexes of the trainer pods that take part."""
        members = []
        for role, traits in ROLES.items():
            if traits.phase == self.stage:
                # A step that runs keeps its place even if it has been edited out of the spec.
                fixed = range(1 if traits.is_step else self.spec.replicas_of(role))
                members += self.members(role, trainers if traits.trains else fixed)
        return members

    def members(self, role: Role, indexes: Sequence[int]) -> list[Member]:
        each, members = self.spec.processes_of(role), []
        for position, index in enumerate(indexes):
            worker = self.newest_workers.get((role, index))
            received = self.snapshot.received.get(worker.name) if worker else None
            report = received.report if received and received.report.attempt == self.status.attempt else None
            ranks = range(position * each, (position + 1) * each)
            members.append(Member(role, index, ranks, worker, received, report, self._silent_since(worker, received)))
        return members

    def bystanders(self, indexes: Sequence[int]) -> list[Member]:
        """Trainer pods that have no ranks."""
        return [replace(member, ranks=range(0)) for member in self.members("trainer", indexes)]

    def _silent_since(self, worker: Worker | None, received: ReceivedReport | None) -> float:
        listening = self.snapshot.listening_since
        since = received.silent_since if received else (worker and worker.started_at) or listening
        if since is None:
            return math.inf
        return listening + _RECONNECT_SECONDS if since <= listening else since

    def explain(self, reason: str = "", message: str = "") -> None:
        self.status.reason, self.status.message = reason, head(sentence(message), MESSAGE_BYTES) if message else ""

    def enter(self, phase: Phase, reason: str = "", message: str = "") -> None:
        self.status.phase = phase
        self.explain(reason, message)

    def order(self, members: list[Member], orders: Orders) -> None:
        self.decision.orders.update({member.worker.name: orders for member in members if member.worker})

    def create(self, member: Member, apart: bool = False) -> None:
        attempt = self.status.attempt
        place = member.role if member.traits.is_step else f"{member.role}-{member.index}"
        name = f"{self.snapshot.job.stem}-{place}" + (f"-a{attempt}" if attempt else "")
        again = member.traits.installs and self.status.holds("Prepared")
        worker = Worker(
            name, member.role, member.index, attempt, self.revision, group=self.group, only_installs=again, apart=apart
        )
        self.decision.create.append(worker)

    def remove(self, worker: Worker) -> None:
        # The host keeps the record of a worker that is gone until it is told to remove it.
        if worker.gone or not worker.deleting:
            self.decision.remove.append(worker)
