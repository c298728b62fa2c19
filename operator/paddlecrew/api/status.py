"""What a job has done so far. It is also all that the operator remembers across its own restarts."""

from datetime import datetime, timezone
from typing import Literal, get_args

from pydantic import Field

from paddlecrew.protocol.messages import RankProgress
from paddlecrew.protocol.roles import Role

from .model import Model

Phase = Literal["Pending", "Preparing", "Running", "Restarting", "Finishing", "Suspended", "Succeeded", "Failed"]
Activity = Literal["queued", "starting", "training", "saving", "recovering", "repeated"]
ACTIVITIES: tuple[Activity, ...] = get_args(Activity)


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


def shows_steps(progress: Progress | RankProgress) -> bool:
    return bool(progress.step or progress.pass_)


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


class Time(Model):
    queued: float = 0
    """Waiting for a node, a queue or quota, or suspended."""
    starting: float = 0
    """Getting pods ready, preparing, and the program's own start, up to its first step."""
    training: float = 0
    """Taking steps for the first time, with the evaluations between and after them."""
    saving: float = 0
    """Held up by a save, stopping for a suspension or a new size, or in the finish step."""
    recovering: float = 0
    """From the last step or save before a fault to the first step after it, except while queued."""
    repeated: float = 0
    """Taking steps that an earlier attempt had taken."""

    @property
    def seconds(self) -> dict[Activity, float]:
        return {activity: getattr(self, activity) for activity in ACTIVITIES}

    @property
    def useful_share(self) -> float | None:
        """Training, as a share of all the time in which the job was not queued."""
        active = sum(seconds for activity, seconds in self.seconds.items() if activity != "queued")
        return self.training / active if active else None

    def add(self, activity: Activity, seconds: float) -> None:
        setattr(self, activity, round(getattr(self, activity) + seconds, 3))


class Timing(Model):
    activity: Activity
    """The field of time that the seconds after since belong to, as far as is known."""
    since: datetime
    """Up to when time is counted."""
    after_fault: bool | None = None
    """True from a fault until the job trains again or is suspended."""
    position: list[int] | None = None
    """The pass and step up to which this attempt is counted."""
    furthest: list[int] | None = None
    """The pass and step up to which training is repeated. Absent until the job has shown a step."""
    saving: float | None = None
    """The seconds of this attempt's saves that are counted."""


class Outcome(Model):
    phase: Literal["Succeeded", "Failed"]
    """The phase that the job will end in, unless the finish step fails."""
    reason: str
    """Why, in CamelCase."""
    message: str
    """Why, for people."""
    time: datetime
    """When the training ended."""
    step_started: bool | None = None
    """True while the finish step may run its command."""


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
    outcome: Outcome | None = None
    """How the training ended, in a job with a finish step."""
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
    time: Time | None = None
    """Where the job's time has gone, in seconds, from startTime up to timing.since or, without that, to its end."""
    timing: Timing | None = None
    """What the job has been doing since, and the operator's notes for time. Absent once the job has ended."""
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
        if self.phase == "Finishing":
            return bool(self.outcome and self.outcome.step_started)
        return self.phase in ("Preparing", "Running")

    @property
    def last_failure(self) -> Failure | None:
        return self.failures[-1] if self.failures else None

    @property
    def restart_cause(self) -> Failure | None:
        """The failure that ended the attempt before this one, if one did."""
        last = self.last_failure
        return last if last and last.attempt == self.attempt - 1 else None

    @property
    def has_stepped(self) -> bool:
        """Until then `time` cannot tell a program's start from its training."""
        return bool(self.timing.furthest if self.timing else self.progress and shows_steps(self.progress))

    def time_at(self, moment: datetime | None = None) -> Time | None:
        """`time`, carried on to now or to another moment after `timing.since`."""
        time = self.time and self.time.model_copy()
        if time and self.timing:
            time.add(
                self.timing.activity,
                max(0, ((moment or datetime.now(timezone.utc)) - self.timing.since).total_seconds()),
            )
        return time

    def holds(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.conditions)
