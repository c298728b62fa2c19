"""What the user asked for."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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
