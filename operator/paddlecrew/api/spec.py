"""What a user asks for. The docstrings are what `kubectl explain` prints."""

import hashlib
import json
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from paddlecrew.names import DEFAULT_CLAIM
from paddlecrew.protocol.roles import ROLES, Role

from .core_v1 import EnvSource, EnvVar, PodTemplate, SecretName
from .launchers import runs_launcher
from .model import Rule, SpecModel
from .values import Cpu, Memory, MountPath, ObjectName, ResourceName, Text, VolumePath, amount

# Each has a module of its name in agent/frameworks.
Framework = Literal["paddle", "mindspore", "pytorch"]
GangScheduler = Literal["none", "volcano", "coscheduling"]
RecoveryAction = Literal["Fail", "Restart", "RestartFree"]
Reason = Annotated[str, Field(pattern="^[A-Za-z0-9]+$", max_length=64)]
Command = Annotated[
    list[Text], Field(min_length=1, max_length=1024), Rule("size(self) == 0 || self[0] != ''", "must name a program")
]
Requirement = Annotated[str, Field(max_length=32768, pattern=r"^[^\r\n\x00]*[^\s\x00][^\r\n\x00]*$")]

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KUEUE_TAKES_NO_SPARES = f"spec.trainer.spares: Kueue admits all pods or none; remove it, or the label {KUEUE_LABEL}"
# Every rank gets all addresses in one variable, which Linux limits to 128 KiB.
MAX_RANKS = 4096
# These may change at any time. All other fields change only while the job is suspended.
LIVE_FIELDS = (
    "suspend",
    "recovery",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
    "trainer.replicas",
    "trainer.spares",
)
# Their mere presence changes the job. A key with nothing under it is null in YAML, which a cluster takes for absent.
SWITCHING_SECTIONS = ("pserver", "prepare", "finish", "volume")
BARE_SECTION = "is empty; indent its fields, write {} for the defaults, or remove it"

_INT32 = 2**31 - 1


class RoleSpec(SpecModel):
    gpu: int = Field(default=0, ge=0, le=64)
    """Devices for each pod. A pod that asks for none sees none."""
    cpu: Cpu | None = None
    """Cores for each pod, as request and limit: 4, 0.5 or 500m. They set each rank's number of threads."""
    memory: Memory | None = None
    """Memory for each pod, as request and limit: 512Mi or 10Gi. Files in /dev/shm count against it."""
    template: PodTemplate | None = None
    """A pod template for this role, merged last."""


class Trainer(RoleSpec):
    checks = (
        Rule(
            "!has(self.processes) || self.processes < 1 || self.gpu < 1"
            " || self.gpu % self.processes == 0 || self.processes % self.gpu == 0",
            "must divide gpu, or be a multiple of it, so that all ranks get equal shares",
            "processes",
        ),
        Rule(
            f"self.replicas * (has(self.processes) ? self.processes : self.gpu) <= {MAX_RANKS}",
            f"gives more than {MAX_RANKS} ranks",
            "replicas",
        ),
        Rule("!has(self.minReplicas) || self.minReplicas <= self.replicas", "must not exceed replicas", "minReplicas"),
    )

    replicas: int = Field(default=1, ge=1, le=MAX_RANKS)
    """The number of trainer pods. Changing it restarts the ranks at the new size."""
    min_replicas: int | None = Field(default=None, ge=1, le=MAX_RANKS)
    """Run with as few pods as this while the rest cannot be scheduled, and grow when they arrive."""
    spares: int | None = Field(default=None, ge=0, le=256)
    """More pods that stand by while the job runs, each with a trainer's resources. One takes the place of a lost or
    faulty pod at once. The job never waits for them. Changing it restarts nothing."""
    gpu_resource: ResourceName = "nvidia.com/gpu"
    """The resource that gpu counts, for every role: also amd.com/gpu, huawei.com/Ascend910 and so on."""
    device_class: ObjectName | None = None
    """Take the devices of every role from this DeviceClass, such as gpu.nvidia.com, through Dynamic Resource
    Allocation. It needs Kubernetes 1.34. gpuResource then only tells what kind of device they are."""
    processes: int | None = Field(default=None, ge=1, le=256)
    """Ranks in each pod. Default: one for each device, or 1 with no device or when the command is
    paddle.distributed.launch or torchrun. A single rank gets all devices."""

    @property
    def device(self) -> str:
        """What `gpu` counts."""
        return self.device_class or self.gpu_resource


class Pserver(RoleSpec):
    replicas: int = Field(default=1, ge=1, le=256)
    """The number of parameter servers, one in each pod."""
    command: Command | None = None
    """What a parameter server runs. Default: the job's command and args."""


class Step(RoleSpec):
    command: Command
    """What to run. The job's args are not added."""


class Volume(SpecModel):
    claim_name: ObjectName = DEFAULT_CLAIM
    """The PersistentVolumeClaim. If only one node can mount it, all pods go to one node."""
    mount_path: MountPath = "/data"
    """Where the pods see it, given as DATA_DIR."""
    sub_path: VolumePath | None = None
    """Mount only this folder of the claim. The other paths here are relative to it."""
    require: list[VolumePath] | None = Field(default=None, max_length=256)
    """Files and folders that must exist. They are checked after prepare, before any rank starts."""
    working_dir: VolumePath | None = None
    """The folder with staged code. It is the working directory, and is on PYTHONPATH. The prepare command may
    create it."""
    output: VolumePath | None = None
    """The job's folder, given as OUTPUT_DIR. Default: runs/<name>-<uid prefix>, so that no job resumes or
    overwrites another by accident."""


class Dataset(SpecModel):
    claim_name: ObjectName
    """The PersistentVolumeClaim."""
    mount_path: MountPath
    """Where the pods see it."""


class RecoveryRule(SpecModel):
    checks = (Rule("has(self.exitCodes) || has(self.reasons)", "needs exitCodes, reasons or both"),)

    exit_codes: list[Annotated[int, Field(ge=1, le=255)]] | None = Field(default=None, min_length=1, max_length=255)
    """The rule matches a failure with one of these exit codes; 128 + n for signal n. Never a disruption."""
    reasons: list[Reason] | None = Field(default=None, min_length=1, max_length=64)
    """The rule matches a failure with one of these reasons, such as GpuOutOfMemory. With exitCodes, both must match."""
    action: RecoveryAction
    """Fail ends the job at once. Restart uses one of maxRestarts. RestartFree uses none, as long as the job gets
    further."""


class Recovery(SpecModel):
    max_restarts: int = Field(default=3, ge=0, le=_INT32)
    """How often the job restarts after a failure. Evictions, preemptions and lost nodes do not count, as long as the
    job gets further."""
    rules: list[RecoveryRule] | None = Field(default=None, max_length=32)
    """What to do about certain failures, in any role. The first rule that matches the root cause applies."""
    stall_seconds: int | None = Field(default=None, ge=1, le=_INT32)
    """Restart the job when it shows no progress, output or other work for this long. Unset: 1800, and only once
    the job has shown progress; or about a minute, if its ranks wait for one that is frozen or deadlocked."""


class Resume(SpecModel):
    checks = (Rule("!has(self.args) || has(self.checkpoint)", "needs a checkpoint pattern beside it", "args"),)

    checkpoint: Annotated[Text, Field(min_length=1, max_length=1024)] | None = None
    """A pattern from the working folder, such as output/*.pdparams, in which $(NAME) expands. Of the matches that
    this job saved, the newest whole one is $(CHECKPOINT)."""
    args: list[Text] | None = Field(default=None, max_length=64)
    """Added to the trainers' command when there is a checkpoint, such as [--resume, $(CHECKPOINT)]."""
    auto: bool = True
    """Whether known suites, such as PaddleOCR, resume by themselves, and the Trainers save when they are stopped."""


class Scheduling(SpecModel):
    checks = (
        Rule(
            "!has(self.queue) || self.gang == 'volcano'",
            f"is Volcano's queue, and needs gang: volcano; for Kueue, give the job the label {KUEUE_LABEL}",
            "queue",
        ),
    )

    gang: GangScheduler = "none"
    """The scheduler that places all pods or none. With none, the younger of two jobs that block each other gives
    its pods back. For Kueue, give the job the label kueue.x-k8s.io/queue-name."""
    queue: ObjectName | None = None
    """Volcano's queue. Default: the one named default."""
    priority_class_name: ObjectName | None = None
    """The PriorityClass of the pods and their group."""


class JobSpec(SpecModel):
    """What to run, and on what."""

    checks = (
        Rule(
            "!has(self.datasets) || self.datasets.all(a, self.datasets.exists_one(b, a.mountPath == b.mountPath)"
            " && (!has(self.volume) || !(self.volume.mountPath in [a.mountPath, a.mountPath + '/']"
            " || self.volume.mountPath + '/' == a.mountPath)))",
            "each needs a mountPath of its own, other than the volume's",
            "datasets",
        ),
        Rule("!has(self.pserver) || self.framework == 'paddle'", "is only for the framework paddle", "pserver"),
    )

    image: Annotated[str, Field(max_length=1024, pattern=r"^\S+$")] | None = None
    """The container image. It needs python3, 3.8 or later. Default: the chart's CPU or GPU trainer image."""
    image_pull_secrets: list[SecretName] | None = Field(default=None, max_length=32)
    """Secrets for pulling the image."""
    command: Command
    """What each rank runs, in place of the image's entrypoint. $(NAME) expands once, with the rank's variables,
    and $$ gives $. No shell is involved."""
    args: list[Text] | None = Field(default=None, max_length=1024)
    """Arguments after the command, expanded in the same way."""
    env: list[EnvVar] | None = Field(default=None, max_length=1024)
    """Variables for every role, as in a container."""
    env_from: list[EnvSource] | None = Field(default=None, max_length=64)
    """Secrets and ConfigMaps that become variables, as in a container."""
    requirements: Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00]*$")] | None = None
    """A pip requirements file in volume.workingDir. What the image lacks is installed onto the volume before any rank
    starts, and the image's own Paddle or PyTorch is kept."""
    pip: list[Requirement] | None = Field(default=None, max_length=1024)
    """More packages, each as a line of such a file: visualdl, or pandas>=2."""
    framework: Framework = "paddle"
    """Whose variables a rank gets."""
    passes: int | None = Field(default=None, ge=1, le=_INT32)
    """Passes over the data, given as PASSES. The recipes obey it."""
    template: PodTemplate | None = None
    """A pod template for every role, merged by name as kubectl does."""
    trainer: Trainer = Field(default_factory=Trainer, json_schema_extra={"default": {"replicas": 1, "gpu": 0}})
    """The pods that train."""
    pserver: Pserver | None = None
    """Parameter servers. Present: parameter-server mode. Absent: collective mode."""
    prepare: Step | None = None
    """A command that runs to success once, in a pod of its own, before any rank starts."""
    finish: Step | None = None
    """A command that runs in a pod of its own once the ranks have ended and their GPUs are free, also after a failure.
    It gets PADDLECREW_RESULT, which is Succeeded or Failed, PADDLECREW_REASON and PADDLECREW_MESSAGE."""
    volume: Volume | None = None
    """The volume for staged data, code, logs and checkpoints. Write {} for the defaults; omit it if the job
    needs none."""
    scratch: bool = False
    """With no volume, what the ranks write to OUTPUT_DIR may go with the pod. Otherwise such a file fails the job."""
    datasets: list[Dataset] | None = Field(default=None, max_length=32)
    """More claims, mounted read-only."""
    recovery: Recovery = Field(default_factory=Recovery, json_schema_extra={"default": {}})
    """What to do about failures."""
    resume: Resume | None = None
    """How a program that resumes only when told goes on after a restart. Known suites need none."""
    scheduling: Scheduling | None = None
    """A gang scheduler, and the priority."""
    suspend: bool = False
    """Stop the ranks and free every pod. Set it back to false to start the next attempt."""
    active_deadline_seconds: int | None = Field(default=None, ge=1, le=_INT32)
    """Fail the job after this long. Time spent suspended, waiting to be scheduled or in finish does not count."""
    ttl_seconds_after_finished: int | None = Field(default=None, ge=0, le=_INT32)
    """Delete the job and its pods this long after it ends. Its data stays."""

    @property
    def installs(self) -> bool:
        return bool(self.requirements or self.pip)

    def roles(self) -> dict[Role, RoleSpec]:
        sections = {role: getattr(self, role) for role in ROLES}
        if self.installs and not self.prepare:
            sections["prepare"] = self._installer
        return {role: section for role, section in sections.items() if section}

    def replicas_of(self, role: Role) -> int:
        section = self.roles().get(role)
        return getattr(section, "replicas", 1) if section else 0

    def pods_in(self, phase: str) -> dict[Role, int]:
        return {role: self.replicas_of(role) for role in self.roles() if ROLES[role].phase == phase}

    @cached_property
    def _installer(self) -> RoleSpec:
        """A quota may demand requests, so it has a trainer's, but no more than pip can use."""
        cpu, memory = self.trainer.cpu, self.trainer.memory
        return RoleSpec(cpu=cpu and min(cpu, 2, key=amount), memory=memory and min(memory, "8Gi", key=amount))

    def command_of(self, role: Role) -> list[str]:
        """Empty for a prepare step that only installs."""
        own = getattr(getattr(self, role), "command", None)
        return own or ([] if ROLES[role].is_step else self.command + (self.args or []))

    def runs_launcher(self) -> bool:
        return runs_launcher(self.framework, self.command_of("trainer"))

    def processes_of(self, role: Role) -> int:
        if not ROLES[role].trains:
            return 1
        return self.trainer.processes or (1 if self.runs_launcher() else max(1, self.trainer.gpu))

    @cached_property
    def revision(self) -> str:
        """Changes when running pods no longer fit the spec. Defaults are left out, so new fields keep it."""
        fixed = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        fixed.setdefault("trainer", {})
        for path in LIVE_FIELDS:
            parent, _, name = path.rpartition(".")
            (fixed[parent] if parent else fixed).pop(name, None)
        return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:8]
