"""What a job has done so far. It is also all that the operator remembers across its own restarts."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from paddlecrew.protocol.roles import Role

from .model import Model

Phase = Literal["Pending", "Preparing", "Running", "Restarting", "Suspended", "Succeeded", "Failed"]


class Condition(Model):
    type: str
    """Running, Suspended, Succeeded, Failed; Prepared with a prepare step, Installed with requirements; Reconciling
    and Stalled for GitOps."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in CamelCase."""
    message: str = ""
    """Why, for people."""
    last_transition_time: datetime
    """When status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that it describes."""


class Ranks(Model):
    total: int = 0
    """Trainer ranks in this attempt."""
    running: int = 0
    """How many run."""
    succeeded: int = 0
    """How many exited 0 of their own accord."""
    failed: int = 0
    """How many failed. Ranks that paddlecrew stopped are in none of the three groups."""
    running_indexes: str = ""
    """Which run, such as 3,5-7. A very long list ends in three dots."""
    succeeded_indexes: str = ""
    """Which succeeded."""
    failed_indexes: str = ""
    """Which failed, in the same form."""
    summary: str = ""
    """The counts, for kubectl get."""


class Progress(Model):
    pass_: int | None = Field(default=None, alias="pass")
    """The pass that is under way."""
    passes: int | None = None
    """Passes in all."""
    step: int | None = None
    """The latest step of the slowest rank."""
    steps: int | None = None
    """Steps in all, if that is known."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """The latest value of each metric, from the lowest rank that reports it."""
    samples_per_second: float | None = None
    """The sum over the ranks that run."""
    steps_per_second: float | None = None
    """The pace of the slowest rank."""
    seconds_left: int | None = None
    """How long the job still needs at its pace in this attempt, if the number of steps or passes is known."""
    curve: str | None = None
    """Rank 0's loss over all attempts, at up to 64 steps: loss=10:2.3 20:1.9. With no loss, its first metric."""
    summary: str = ""
    """Pass and step, for kubectl get."""


class Failure(Model):
    attempt: int
    """The attempt that it ended."""
    role: Role | None = None
    """The role of the culprit."""
    rank: int | None = None
    """The rank that failed first."""
    pod: str | None = None
    """Its pod."""
    node: str | None = None
    """Its node."""
    exit_code: int | None = None
    """Its exit code; 128 + n for signal n."""
    reason: str
    """The cause, in CamelCase."""
    message: str
    """The cause, for people."""
    log_tail: str | None = None
    """Its last lines, or its Python stack after a stall."""
    step: int | None = None
    """The step that the job had reached."""
    disruption: bool | None = None
    """True if it does not count toward maxRestarts, because the job was not at fault or a rule says so."""
    rule: int | None = None
    """The position in recovery.rules, from 0, of the rule that applied."""
    moved: bool | None = None
    """True if the pod is replaced, on another node if there is room."""
    time: datetime
    """When it happened."""


class JobWarning(Model):
    reason: str
    """What kind of thing it is, in CamelCase."""
    message: str
    """What happened, and what to do."""
    rank: int | None = None
    """The rank that it is about."""
    time: datetime
    """When it was first seen."""


class Resumed(Model):
    checkpoint: str
    """What the attempt loaded: a path on the volume, or an absolute one outside it."""
    step: int | None = None
    """The step at which that was saved, if it is known."""
    code_changed: bool = False
    """Whether the image, or a source or configuration file of the program, has changed since."""
    arguments_changed: bool = False
    """Whether the job's command, args, env or passes have changed since."""


class Spares(Model):
    ready: int = 0
    """How many could take a place now."""
    message: str | None = None
    """Why another is not ready."""


class Gang(Model):
    revision: str = ""
    """A digest of the spec that the ranks started with."""
    members: str = ""
    """The indexes of the trainer pods that take part. Ranks are numbered in this order."""
    places: str | None = None
    """Once a spare has taken a place: the indexes of the trainer pods that are no spares, in the order of the ranks."""
    since: datetime | None = None
    """When the ranks started or, before that, when they may start."""
    stopping: Literal["Fault", "Stall", "Request"] | None = None
    """Why the ranks are being stopped, if they are."""
    first_kept_attempt: int = 0
    """Pods from before this attempt have been given back."""
    quick_failures: int = 0
    """How many attempts in a row ended soon after their start. Each doubles the pause before the next."""
    furthest: list[int] | None = None
    """The highest pass and step at which an attempt has ended."""
    free_restarts: int | None = None
    """Free restarts since the job last got further, for causes that may lie in the job."""
    imposed_restarts: int | None = None
    """Free restarts since then that others brought about, such as preemptions, drains and changes of size."""
    unfit_nodes: list[str] | None = None
    """The latest nodes that a pod was moved from, failed its checks on, or was evicted from under pressure. New pods
    go there only if no other has room."""
    diverged_rank: int | None = None
    """A rank that has finished with a loss that is not finite."""
    longest_pause: int | None = None
    """The longest time without a sign of work, in seconds, from which the job has gone on. Short ones are left out."""
    gave_way: int | None = None
    """How often in a row the job gave its pods back to no avail. Each doubles its patience."""
    active_seconds: float = 0
    """Time counted toward activeDeadlineSeconds before activeSince."""
    active_since: datetime | None = None
    """Since when time has been counting, if it is."""


class JobStatus(Model):
    """How the job is doing. Written by the operator."""

    phase: Phase = "Pending"
    """Where the job stands. Succeeded and Failed are final."""
    reason: str = ""
    """Why it waits or failed, in CamelCase."""
    message: str = ""
    """What happened, where, and what to do."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """The phase as conditions, for kubectl wait."""
    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    start_time: datetime | None = None
    """When the job was first taken up."""
    completion_time: datetime | None = None
    """When it ended."""
    output_dir: str | None = None
    """The job's folder, relative to the mounted volume."""
    attempt: int = 0
    """Starts at 0, and grows with every restart of the gang."""
    restarts: int = 0
    """The restarts that count toward maxRestarts."""
    replicas: int = 0
    """Trainer pods that take part in this attempt."""
    spares: Spares | None = None
    """The pods that stand by, if the spec asks for any."""
    ranks: Ranks = Field(default_factory=Ranks)
    """The trainer ranks of this attempt."""
    progress: Progress | None = None
    """How far the training is, from the ranks' optimizers, their output and PADDLECREW_PROGRESS."""
    resumed: Resumed | None = None
    """Where this attempt went on from."""
    results: list[str] | None = None
    """What the program has written into its working folder, as paths on the volume. The output folder links to each."""
    warnings: list[JobWarning] | None = None
    """What you should know although the job goes on: the latest of each reason, oldest first."""
    failures: list[Failure] = Field(default_factory=list)
    """The latest few failures, oldest first, root cause only."""
    gang: Gang = Field(default_factory=Gang)
    """The operator's notes on this attempt."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def started(self) -> bool:
        """Whether agents may have been told to run this attempt, which fixes its members."""
        return self.phase in ("Preparing", "Running")

    @property
    def last_failure(self) -> Failure | None:
        return self.failures[-1] if self.failures else None

    @property
    def restart_cause(self) -> Failure | None:
        """The failure that ended the attempt before this one, if one did."""
        last = self.last_failure
        return last if last and last.attempt == self.attempt - 1 else None

    def holds(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.conditions)
