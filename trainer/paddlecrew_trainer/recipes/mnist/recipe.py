"""The smallest whole recipe: a model, its batches and its metric, and `paddlecrew-predict mnist`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import nn

from paddlecrew_trainer.checksums import digest_of
from paddlecrew_trainer.recipe import Batch, Indices, MakeEmbedding, Recipe
from paddlecrew_trainer.recipes.mnist.convolution import Conv2D
from paddlecrew_trainer.recipes.mnist.dataset import CLASSES, SIDE, Digits, read_digits, read_images
from paddlecrew_trainer.training.export import SavedModel

_PREDICTED_AT_ONCE = 1024


class Mnist(Recipe):
    def __init__(self, folder: Path) -> None:
        self._training = read_digits(folder, "train")
        self._held_out = read_digits(folder, "t10k")
        self.training_samples = len(self._training.labels)
        self.held_out_samples = len(self._held_out.labels)

    def model(self, embedding: MakeEmbedding) -> nn.Layer:
        # Strides take the place of pooling, which makes a step on a CPU three times faster than LeNet's.
        return nn.Sequential(
            Conv2D(1, 8, 5, stride=2),
            nn.ReLU(),
            Conv2D(8, 16, 5, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 4 * 4, 64),
            nn.ReLU(),
            nn.Linear(64, CLASSES),
        )

    def input_spec(self) -> list[paddle.static.InputSpec]:
        return [paddle.static.InputSpec([None, 1, SIDE, SIDE], "float32", "images")]

    def training_batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        return _batch(self._training, indices)

    def held_out_batch(self, indices: Indices) -> Batch:
        return _batch(self._held_out, indices)

    def losses(self, output: paddle.Tensor, *targets: paddle.Tensor) -> paddle.Tensor:
        return nn.functional.cross_entropy(output, targets[0], reduction="none")

    def score(self, output: paddle.Tensor, batch: Batch) -> int:
        return int((output.numpy().argmax(axis=1) == batch.targets[0]).sum())

    def metrics(self, scores: list[int]) -> dict[str, float]:
        return {"accuracy": sum(scores) / self.held_out_samples}

    def data_digest(self) -> str:
        return digest_of(self._training)


def classify(model: SavedModel, inputs: list[Path], options: None) -> Iterator[str]:
    """The class of each image."""
    for images in map(read_images, inputs):
        for start in range(0, len(images), _PREDICTED_AT_ONCE):
            yield from map(str, model(_pixels(images[start : start + _PREDICTED_AT_ONCE])).argmax(axis=1))


def _batch(digits: Digits, indices: Indices) -> Batch:
    return Batch([_pixels(digits.images[indices])], [digits.labels[indices].astype(np.int64)])


def _pixels(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.divide(images[:, np.newaxis], 255, dtype=np.float32)
