"""What the user asked for, and this process's place in its job."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, WHOLE, option

_DEVICES = ["auto", "cpu", "gpu"]
_FOLDER = {"type": lambda text: Path(text).absolute(), "metavar": "DIR"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `paddlecrew-train`. Those without a default here take it from the recipe's Listing or the job."""

    recipe: str
    own: Any
    """The recipe's own options, if it has any."""
    data: Path
    output: Path = option(MISSING, "the folder for checkpoints and the model; $OUTPUT_DIR if set", **_FOLDER)
    cache: Path = option(MISSING, "the folder for what is derived from the data; under $DATA_DIR if set", **_FOLDER)
    only_create_dataset: bool = option(False, "derive those files and exit, as a job's prepare step")
    start_from: Path | None = option(None, "a saved model or a checkpoint to take the first weights from", **_FOLDER)
    start_passes: int = option(0, "how many of --passes that model has had, which moves the schedule on", type=WHOLE)

    passes: int = option(MISSING, "passes over the data; $PASSES if set", type=COUNT)
    batch_size: int = option(MISSING, "samples in a step, over all ranks together", type=COUNT)
    optimizer: str = option(MISSING, "how gradients change the weights", choices=["adam", "sgd", "momentum"])
    momentum: float = option(MISSING, "for --optimizer momentum", type=FRACTION)
    learning_rate: float = option(MISSING, "the highest rate", type=POSITIVE)
    schedule: str = option(MISSING, "cosine lowers the rate to 0 over the run", choices=["constant", "cosine"])
    warmup_passes: float = option(MISSING, "the rate first rises from 0 over this many passes", type=NOT_NEGATIVE)
    weight_decay: float = option(MISSING, "the factor of the L2 penalty", type=NOT_NEGATIVE)
    clip_norm: float = option(MISSING, "scale a longer gradient down to this length; 0 for never", type=NOT_NEGATIVE)
    seed: int = option(0, "decides the first weights, the order and dropout", type=WHOLE)

    device: str = option("auto", "auto is the GPU that the job gave this rank, else the CPU", choices=_DEVICES)
    precision: str = option("float32", "mixed uses bfloat16 on a GPU that has it", choices=["float32", "mixed"])
    loaders: int = option(MISSING, "processes that prepare each rank's next batches", type=WHOLE)
    save_seconds: float = option(120.0, "save this often, besides after a pass", type=POSITIVE)
    save_steps: int | None = option(None, "also save every so many steps", type=COUNT)
    test_steps: int | None = option(None, "also test on the held-out data every so many steps", type=COUNT)
    log_steps: int | None = option(None, "log the loss every so many steps, in place of every ten seconds", type=COUNT)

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
