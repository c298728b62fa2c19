"""What an agent and the operator tell each other.

An agent posts its whole state and gets its orders, so a lost or repeated message does no harm. Running jobs keep
their agents through an upgrade: add fields with defaults, and change PATH for anything else.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Literal

PATH = "/v1/report"
USAGE_PATH = "/v1/usage"
AUDIENCE = "paddlecrew.io/agent"
PACE_HEADER = "Paddlecrew-Pace"
MAX_METRICS = 16
MAX_METRIC_NAME = 64
MAX_WARNINGS = 5
# The reason of a pod that finds the job's packages removed from the volume.
GONE = "RequirementsGone"

# idle: exited 0, and what it left running has had its time.
# stopped: ended by the agent, whatever its exit code.
RankState = Literal["running", "idle", "succeeded", "failed", "stopped"]
# frozen: stopped by a signal. deadlocked: nothing can wake it. spinning: never off the CPU, as in a wait for a GPU.
Standstill = Literal["frozen", "deadlocked", "spinning"]
# hold: get ready for the attempt, or carry on with it. The others start it, stop it, and end the agent.
Action = Literal["hold", "run", "stop", "exit"]


@dataclass(frozen=True)
class Pace:
    """It comes with every answer, so that an operator with many agents can slow them down."""

    # For how many seconds a report with no new orders is held, and so the heartbeat.
    hold: float = 10
    # How often a job's first pods tell of their progress, and how many they are. The others use their heartbeats.
    progress: float = 1
    pods: float = 1

    def encode(self) -> str:
        return f"{self.hold:.1f} {self.progress:.1f} {self.pods:.0f}"

    @classmethod
    def decode(cls, text: str) -> Pace:
        return cls(*map(float, text.split()[:3]))


@dataclass(frozen=True)
class Diagnosis:
    reason: str
    message: str
    retry: bool = True


@dataclass(frozen=True)
class RankProgress:
    step: int | None = None
    steps: int | None = None
    pass_: int | None = None
    passes: int | None = None
    samples_per_second: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    loss_not_finite: bool = False
    # From rank 0 alone: its loss in this attempt, as curves.encode writes it.
    curve: str = ""
    seconds_left: float | None = None
    steps_per_second: float | None = None
    # The rank has not said itself where it is.
    inferred: bool = False


@dataclass(frozen=True)
class Resumed:
    checkpoint: str
    step: int | None = None
    code_changed: bool = False
    arguments_changed: bool = False


@dataclass(frozen=True)
class Work:
    """A rank's steps and saves in this attempt. Times are on the agent's own clock."""

    # The first step that it was seen at, and when its first step ended.
    first_step: int
    first_at: float
    # When its latest step or save ended.
    latest_at: float
    # For how many seconds its saves have held it up.
    saving: float = 0


@dataclass(frozen=True)
class StepParts:
    """The seconds of a step."""

    loading: float
    computing: float
    # For its peers.
    waiting: float

    @property
    def parts(self) -> tuple[float, float, float]:
        return self.loading, self.computing, self.waiting

    @property
    def seconds(self) -> float:
        return sum(self.parts)


@dataclass(frozen=True)
class Steps:
    """A rank's latest steps."""

    mean: StepParts
    median: float
    # The older and the newer half, without the steps that held a save or an evaluation. Empty while there are too few.
    halves: list[StepParts]
    # By how much a half's shares of loading and of waiting vary by chance: their standard errors.
    errors: tuple[float, float] = (0, 0)
    # Otherwise waiting counts as computing.
    sees_waits: bool = True


@dataclass(frozen=True)
class GpuUse:
    # The share of the time, and the bytes.
    busy: float
    memory: int


@dataclass(frozen=True)
class Usage:
    cores: float | None = None
    # Of its largest process.
    memory: int | None = None
    gpus: GpuUse | None = None
    steps: Steps | None = None


@dataclass(frozen=True)
class RankReport:
    """Times are on the agent's own clock."""

    state: RankState
    active_at: float = 0
    # For a pserver: whether its port has opened.
    listened: bool = False
    ended_at: float | None = None
    exit_code: int | None = None
    log_tail: str = ""
    diagnosis: Diagnosis | None = None
    progress: RankProgress | None = None
    # Set, if only to "", once the agent has been asked for stacks.
    stack: str | None = None
    # After the command has exited 0: the process that it left running, which the rank waits for or failed by.
    leftover: str | None = None
    # What the command died of, or 0 if it exited. A shell passes a signal on as an exit.
    signal: int | None = None
    # When it last did no more than compute, which an endless loop does too.
    busy_at: float = 0
    resumed: Resumed | None = None
    # Each message continues a sentence that begins with the rank.
    warnings: list[Diagnosis] = field(default_factory=list)
    # From rank 0 alone: what the job has written into its working folder.
    results: list[str] = field(default_factory=list)
    # Once its steps are steady: the longest time without a sign of work from which it has gone on.
    longest_pause: float | None = None
    # What holds it, if that shows. Only an agent that is asked for stacks looks.
    standstill: Standstill | None = None
    work: Work | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class Report:
    address: str = ""
    # The attempt that all below belongs to. An agent moves on only when the last one's processes are gone.
    attempt: int = -1
    ports: list[int] = field(default_factory=list)
    # Why this pod cannot run the attempt.
    problem: Diagnosis | None = None
    # In local order. Empty until they have been started.
    ranks: list[RankReport] = field(default_factory=list)
    # stopping: told to stop. halted: no process is left. stuck: one has survived SIGKILL, or the agent hangs.
    state: Literal["active", "stopping", "halted", "stuck"] = "active"
    # When the agent was told to end by someone other than the operator.
    leaving_at: float | None = None
    # MindSpore's scheduler process, if it has failed.
    failed_scheduler: RankReport | None = None
    # The user has chosen the rank table, so the orders need none.
    has_rank_table: bool = False
    volume_hangs: bool = False
    # Of the addresses that it was told to watch, those that have stopped answering.
    out_of_reach: list[str] | None = None

    def gist(self) -> object:
        """The part whose change is news at once. Later steps and the times of output can wait."""
        ranks = [
            (rank.state, rank.listened, rank.leftover, rank.progress is None, rank.resumed, rank.warnings, rank.results)
            for rank in self.ranks
        ]
        stackless = [rank.stack is None for rank in self.ranks]
        troubles = self.failed_scheduler is None, self.volume_hangs, stackless, self.out_of_reach
        return self.attempt, self.state, self.leaving_at, ranks, troubles

    def progress(self) -> list[RankProgress | None]:
        return [rank.progress for rank in self.ranks]


@dataclass(frozen=True)
class Envelope:
    report: Report
    sequence: int
    clock: float
    # The key of the last orders received. The operator answers at once if it has others.
    following: str = ""
    # How long the agent will wait for the answer.
    hold: float = Pace.hold


@dataclass(frozen=True)
class Peer:
    index: int
    address: str
    ports: list[int]

    @property
    def has_ipv6(self) -> bool:
        return ":" in self.address


@dataclass(frozen=True)
class Orders:
    action: Action
    attempt: int
    trainers: list[Peer] = field(default_factory=list)
    pservers: list[Peer] = field(default_factory=list)
    # With stop: nothing can be saved, so wait less. Otherwise it only makes the orders new, so that the agent reports.
    hurry: bool = False
    # With stop: collect them first. With hold: the gang has paused, so keep telling where each rank stands.
    stacks: bool = False
    # With exit: how the pod should end and, for one agent, the text to leave in OUTPUT_DIR.
    succeeded: bool = False
    result: str | None = None
    # With run: the text of Ascend's hccl.json, and recovery.maxRestarts.
    rank_table: str | None = None
    max_restarts: int = 0
    # With run, for the finish step: the job's result.
    variables: dict[str, str] | None = None
    # With hold, if the attempt runs without this pod: the addresses to watch.
    watch: list[str] | None = None

    @property
    def key(self) -> str:
        stacks = " stacks" * (self.stacks and self.action == "hold")
        return f"{self.action} {self.attempt} {self.hurry}{stacks}" + (f" {len(self.watch)}" if self.watch else "")

    @cached_property
    def encoded(self) -> bytes:
        return json.dumps(self, default=vars, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, body: bytes) -> Orders:
        data = json.loads(body)
        for role in ("trainers", "pservers"):
            data[role] = [Peer(peer["index"], peer["address"], peer["ports"]) for peer in data[role]]
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.name in data})
