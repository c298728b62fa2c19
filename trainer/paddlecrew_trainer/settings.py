"""What the user asked for, and this process's place in its job."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlecrew_trainer.errors import TrainerError


@dataclass(frozen=True)
class Settings:
    recipe: str
    data: Path
    output: Path
    cache: Path
    only_create_dataset: bool
    start_from: Path | None
    start_passes: int
    passes: int
    batch_size: int
    optimizer: str
    momentum: float
    learning_rate: float
    schedule: str
    warmup_passes: float
    weight_decay: float
    clip_norm: float
    seed: int
    device: str
    loaders: int
    save_seconds: float
    save_steps: int | None
    test_steps: int | None
    log_steps: int | None
    own: Any
    """The recipe's own options, if it has any."""

    @property
    def recipe_arguments(self) -> tuple[Any, ...]:
        return (self.data,) if self.own is None else (self, self.own)

    def learning_rate_at(self, step: int, steps_in_a_pass: int) -> float:
        """Steps count from 0."""
        warmup = round(self.warmup_passes * steps_in_a_pass)
        if step < warmup:
            return self.learning_rate * (step + 1) / warmup
        if self.schedule == "cosine":
            fraction_done = (step - warmup) / (self.passes * steps_in_a_pass - warmup)
            return self.learning_rate * (1 + math.cos(math.pi * fraction_done)) / 2
        return self.learning_rate


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    ranks: int = 1
    attempt: int = 0
    job: str | None = None
    """Unique for each job and each local run. None for a bare command."""
    pservers: tuple[str, ...] = ()
    """The address of every parameter server. Empty in collective mode."""
    serves: str | None = None
    """This process's own address if it is a parameter server."""
    gpu: int | None = None
    """The GPU that the job gave this rank."""
    place_in_pod: int = 0


def read_placement(environ: Mapping[str, str]) -> Placement:
    def number(name: str, default: int) -> int:
        # A single rank is given a list of all the pod's GPUs, and uses the first.
        text = environ.get(name, "").split(",")[0] or str(default)
        if not text.isdecimal():
            raise TrainerError("BadEnvironment", f"{name} must be a whole number, not {environ[name]!r}")
        return int(text)

    is_pserver = environ.get("TRAINING_ROLE") == "PSERVER"
    return Placement(
        rank=number("PADDLE_TRAINER_ID", 0),
        ranks=number("PADDLE_TRAINERS_NUM", 1),
        attempt=number("PADDLECREW_ATTEMPT", 0),
        job=environ.get("PADDLECREW_JOB_UID") or None,
        pservers=tuple(filter(None, environ.get("PADDLE_PSERVERS_IP_PORT_LIST", "").split(","))),
        serves=f"{environ.get('POD_IP')}:{environ.get('PADDLE_PORT')}" if is_pserver else None,
        gpu=number("FLAGS_selected_gpus", 0) if environ.get("FLAGS_selected_gpus") else None,
        place_in_pod=number("DEVICE_ID", 0),
    )
