"""What the coordinator is told, and what it answers. Times are seconds since the epoch, on the host's clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.protocol.messages import Diagnosis, Orders, Report
from paddlecrew.protocol.roles import ROLES, Role, Traits

FINISH_SUFFIX = "-finish"


@dataclass(frozen=True)
class Termination:
    """Why a worker ended or is being taken away. The message continues a sentence that names the worker."""

    reason: str
    message: str
    disruption: bool = False
    exit_code: int | None = None
    log_tail: str = ""
    # For an eviction: a drain or a shutdown, and not a want of something that the job may have used up.
    planned: bool = False


@dataclass(frozen=True)
class Npus:
    """A pod's Ascend devices: its server, and each one's id and address."""

    server: str
    devices: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Group:
    """Workers that a queue or a gang scheduler admits together. It never changes, and its name is used once."""

    name: str
    # 0 for a step.
    trainers: int
    gang: str
    # Kueue's, or "".
    queue: str

    @property
    def phase(self) -> str:
        return "Running" if self.trainers else "Finishing" if self.name.endswith(FINISH_SUFFIX) else "Preparing"


@dataclass(frozen=True)
class BlockedJob:
    """A job that waits for room. The sets name resources."""

    job_key: str
    # The lowest goes first.
    seniority: tuple[int, float, str]
    since: float
    holds: frozenset[str]
    lacks: frozenset[str]


@dataclass(frozen=True)
class Worker:
    """A pod, or a local agent process."""

    name: str
    role: Role
    index: int
    # The attempt in which it was made. It is part of the name, so each place gets one new worker an attempt.
    attempt: int
    revision: str
    uid: str = ""
    group: Group | None = None
    # For a prepare step that is to be created: its command has succeeded before.
    only_installs: bool = False
    # For a trainer that is to be created: it may become a spare, so it prefers a node without the job's other pods.
    apart: bool = False
    image: str = ""
    priority: int = 0
    # The resources that it asks for, and those of them that the scheduler found too little of.
    uses: frozenset[str] = frozenset()
    lacks: frozenset[str] = frozenset()
    created_at: float = 0
    node: str | None = None
    scheduled_at: float | None = None
    started_at: float | None = None
    grace_seconds: float = 30
    waiting: Diagnosis | None = None
    termination: Termination | None = None
    # Or why they are not known. None if no device plugin will tell.
    npus: Npus | Diagnosis | None = None
    # Its node has stopped reporting.
    unreachable: bool = False
    # All its containers have ended; its deletion has begun; it no longer exists.
    released: bool = False
    deleting: bool = False
    gone: bool = False

    @property
    def traits(self) -> Traits:
        return ROLES[self.role]


@dataclass(frozen=True)
class ReceivedReport:
    """An agent's latest report."""

    report: Report
    at: float
    # The host's clock less the agent's.
    offset: float
    # The key of the orders that it has.
    following: str = ""
    # Since when it owes the next report. None while its long poll is open.
    silent_since: float | None = None
    # It closed that poll itself, so its node was alive then.
    hung_up: bool = False


@dataclass(frozen=True)
class Snapshot:
    job: TrainingJob
    workers: dict[str, Worker]
    received: dict[str, ReceivedReport]
    now: float
    # Since when agents could have reached this host. Silence before that is not theirs.
    listening_since: float = 0
    # Why the host could not create workers.
    obstacle: Diagnosis | None = None
    # What the latest decision about each job said. Only a job that is blocked itself looks at them.
    rivals: Iterable[BlockedJob] = ()
    # All jobs of the host. Only one that names its output folder looks at them.
    jobs: Iterable[TrainingJob] = ()


@dataclass(frozen=True)
class Reservations:
    """What a job may still have in queues and gang schedulers."""

    wanted: Group | None
    # The other groups that it has workers in, and those of them that will not end by themselves.
    former: frozenset[Group]
    abandoned: frozenset[Group]


@dataclass
class Decision:
    """The status must be stored before orders are given or anything is removed."""

    status: JobStatus
    create: list[Worker] = field(default_factory=list)
    remove: list[Worker] = field(default_factory=list)
    orders: dict[str, Orders] = field(default_factory=dict)
    delete_job: bool = False
    blocked: BlockedJob | None = None
    # None if there is nothing to say.
    reservations: Reservations | None = None
    # When to decide again. Until then, only news can change the decision.
    wake_at: float | None = None
