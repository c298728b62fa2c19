"""What an agent is given at its start: a file for its role, and a few variables for its pod."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import MutableMapping

from .roles import ROLES, Role, Traits

RANK_TABLE_VARIABLES = ("RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH")
# Variables of the prepare pod: the file that starts agent.prepare, and that the command has succeeded before.
PREPARE_PROGRAM, PREPARED = "PADDLECREW_PREPARE_PROGRAM", "PADDLECREW_PREPARED"
# A metric of the prepare step: 0 while its command runs.
INSTALLING = "installing"


@dataclass(frozen=True)
class Settings:
    role: Role
    command: list[str]
    framework: str = "paddle"
    processes: int = 1
    devices: int = 0
    device_resource: str = "nvidia.com/gpu"
    # The pod may have GPUs that the job does not count, as through a resource claim.
    claims_devices: bool = False
    launcher: bool = False
    declared_ports: list[int] = field(default_factory=list)
    passes: int | None = None
    working_dir: str | None = None
    require: list[str] = field(default_factory=list)
    # Where spec.datasets are mounted.
    datasets: list[str] = field(default_factory=list)
    # Whether OUTPUT_DIR goes with the pod, and whether the job has said that it may.
    loses_output: bool = False
    scratch: bool = False
    stop_seconds: float = 20
    # A folder of the pod's own, to clear of what each attempt leaves in it.
    shared_memory: str | None = None
    # End when standard input does. That is how a local run's agents notice its death.
    watch_stdin: bool = False
    # The job's name, made unique. A job and its retries are one lineage, and resume only what that has saved.
    job: str = "job"
    uid: str = ""
    lineage: str = ""
    is_retry: bool = False
    # To tell what has changed since a save: spec.image, and a digest of the command and its variables.
    image: str = ""
    arguments: str = ""
    # Whether the command or its variables go by RANK_ID, as independent shards do.
    names_rank_id: bool = False
    # spec.resume
    auto_resume: bool = True
    checkpoint_pattern: str | None = None
    resume_args: list[str] = field(default_factory=list)
    # No other job works in the working folder, so all that appears there is this job's.
    owns_working_dir: bool = False
    # Whether the job has requirements. The prepare step also gets them, and the Python that they are for.
    installs: bool = False
    requirements: str | None = None
    pip: list[str] = field(default_factory=list)
    python: str = "python3"

    @property
    def traits(self) -> Traits:
        return ROLES[self.role]


@dataclass(frozen=True)
class Identity:
    """Each field arrives as PADDLECREW_AGENT_<NAME>."""

    url: str
    token_file: str
    scratch: str
    address: str
    index: str
    millicores: str
    # The limit, in bytes.
    memory: str

    def variables(self) -> dict[str, str]:
        return {variable_for(each.name): getattr(self, each.name) for each in fields(self)}

    @classmethod
    def take_from(cls, environment: MutableMapping[str, str]) -> Identity:
        return cls(**{each.name: environment.pop(variable_for(each.name)) for each in fields(cls)})


def own_rank_table(environment: dict[str, str]) -> str | None:
    """The path that the user or the image gave. An empty one asks for no table at all."""
    return max((environment[name] for name in RANK_TABLE_VARIABLES if name in environment), key=bool, default=None)


def variable_for(name: str) -> str:
    return f"PADDLECREW_AGENT_{name.upper()}"
