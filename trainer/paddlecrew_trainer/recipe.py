"""What a recipe provides: a model, its data and its metric."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError

Indices = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

MakeEmbedding = Callable[[int, int], paddle.nn.Layer]
"""Takes rows and width, and gives a layer that looks up ids. Id 0 is padding, and always gives zeros."""


class Batch(NamedTuple):
    inputs: Sequence[NDArray[Any]]
    """The arguments of the model."""
    targets: Sequence[NDArray[Any]]
    """The arguments of the loss, after the model's output."""
    units: int | None = None
    """What the loss is a mean over, counted in this batch, if that is not samples: matched boxes, for example."""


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
    def losses(self, output: Any, *targets: paddle.Tensor) -> paddle.Tensor:
        """The losses whose sum is divided by the global batch's samples, or its units. `output` may be a tuple."""

    @abstractmethod
    def score(self, output: Any, batch: Batch) -> Any:
        """What `metrics` needs to know of one held-out batch, as plain data: see `engines/serialization.py`."""

    @abstractmethod
    def metrics(self, scores: list[Any]) -> dict[str, float]:
        """The figures to report, from the scores of all ranks' batches. Runs on rank 0 only, and may be slow."""

    def facts(self) -> dict[str, Any]:
        """What gives the weights their meaning, as short JSON values. Checkpoints and the model record them."""
        return {}

    def data_digest(self) -> str | None:
        """A short text that changes when the training data does. Called on rank 0 only.

        With None the ranks digest every training batch instead, once the last pass is over.
        """
        return None

    def adopt(self, facts: Mapping[str, Any], /) -> Sequence[str]:
        """Judges the model of `--start-from` by its facts. Returns how the names begin of weights that stay fresh."""
        for name, value in json.loads(json.dumps(self.facts())).items():
            if facts.get(name) != value:
                raise TrainerError(
                    "ModelMismatch",
                    f"the model of --start-from was trained with {name} {facts.get(name)}, and this run has {value}; "
                    "give the options that it was trained with",
                )
        return ()

    def save_files(self, folder: Path) -> None:  # noqa: B027
        """Adds what the weights are useless without, such as a vocabulary, to a checkpoint or the exported model."""

    def for_export(self, model: paddle.nn.Layer) -> paddle.nn.Layer:
        """The layer to export, which may add decoding to the trained one."""
        return model
