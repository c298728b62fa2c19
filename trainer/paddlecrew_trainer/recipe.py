"""What a recipe provides: a model, its data and its metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

MakeEmbedding = Callable[[int, int], paddle.nn.Layer]
"""Takes rows and width, and gives a layer that looks up ids. Id 0 is padding, and always gives zeros."""


class Batch(NamedTuple):
    inputs: Sequence[NDArray[Any]]
    """The arguments of the model."""
    targets: Sequence[NDArray[Any]]
    """The arguments of the loss, after the model's output."""


class Recipe(ABC):
    training_samples: int
    held_out_samples: int

    @abstractmethod
    def model(self, embedding: MakeEmbedding) -> paddle.nn.Layer:
        """A new model. Tables made with `embedding` live on the parameter servers when the job has any."""

    @abstractmethod
    def input_spec(self) -> list[paddle.static.InputSpec]:
        """The inputs of the exported model, with None for every size that varies."""

    def order(self, pass_number: int, random: np.random.Generator) -> Indices:
        """Every training sample once. Consecutive runs of this order are the global batches."""
        return random.permutation(self.training_samples)

    @abstractmethod
    def training_batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        """Augmentation draws from `random` only, so that a resumed run repeats it."""

    @abstractmethod
    def held_out_batch(self, indices: Indices) -> Batch: ...

    @abstractmethod
    def losses(self, output: paddle.Tensor, *targets: paddle.Tensor) -> paddle.Tensor:
        """One loss for each sample."""

    @abstractmethod
    def score(self, output: paddle.Tensor, batch: Batch) -> Any:
        """What `metrics` needs to know of one held-out batch, as a value that JSON can carry."""

    @abstractmethod
    def metrics(self, scores: list[Any]) -> dict[str, float]:
        """The figures to report, from the scores of all ranks' batches."""
