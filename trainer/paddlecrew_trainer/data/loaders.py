"""Prepares the next batches in other processes. A batch follows from its request alone, so this changes no result."""

from functools import partial
from typing import NamedTuple

import numpy as np

from paddlecrew_trainer.data.process_pool import ProcessPool
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Indices, Recipe


class Request(NamedTuple):
    indices: Indices
    random: np.random.Generator | None = None
    """None for held-out samples."""


Loaders = ProcessPool[Request, Batch | None]
"""Gives None for a request of no samples."""


def start_loaders(recipe: Recipe, count: int) -> Loaders:
    message = "a process that prepares batches died, perhaps for want of memory; lower --loaders or raise memory"
    return ProcessPool(partial(_load, recipe), count, TrainerError("LoaderDied", message, retry=True))


def _load(recipe: Recipe, request: Request) -> Batch | None:
    if not len(request.indices):
        return None
    if request.random is None:
        return recipe.held_out_batch(request.indices)
    return recipe.training_batch(request.indices, request.random)
