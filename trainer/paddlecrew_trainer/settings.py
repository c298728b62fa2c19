"""What the user asked for, whatever the recipe."""

import math
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    recipe: str
    data: Path
    output: Path
    passes: int
    batch_size: int
    optimizer: str
    learning_rate: float
    schedule: str
    weight_decay: float
    seed: int
    device: str
    save_seconds: float
    save_steps: int | None

    def learning_rate_after(self, fraction_done: float) -> float:
        if self.schedule == "cosine":
            return self.learning_rate * (1 + math.cos(math.pi * fraction_done)) / 2
        return self.learning_rate
