"""Which samples a rank gets, and the randomness that goes with them.

Both follow from the seed and the step alone. A checkpoint therefore needs only the step to continue exactly, and the
global batches are the same for any number of ranks.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sharding:
    samples: int
    batch_size: int
    rank: int
    ranks: int

    @property
    def batches(self) -> int:
        return math.ceil(self.samples / self.batch_size)

    def global_size(self, batch: int) -> int:
        return min(self.batch_size, self.samples - batch * self.batch_size)

    def share(self, order: NDArray[np.int64], batch: int) -> NDArray[np.int64]:
        """May be empty, but never on rank 0. Dealing in turn keeps shares even when a batch is sorted by length."""
        start = batch * self.batch_size
        return order[start + self.rank : start + self.batch_size : self.ranks]


def pass_random(seed: int, pass_number: int) -> np.random.Generator:
    return np.random.default_rng([seed, 0, pass_number])


def step_random(seed: int, step: int, rank: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1, step, rank])
