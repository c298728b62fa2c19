"""Handwritten digits, or anything else in MNIST's shape."""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from paddlecrew_trainer.checksums import digest_of
from paddlecrew_trainer.recipe import Batch, Indices, MakeEmbedding, Recipe
from paddlecrew_trainer.recipes.mnist.dataset import CLASSES, SIDE, Digits, read_digits


class Mnist(Recipe):
    def __init__(self, folder: Path) -> None:
        self._training = read_digits(folder, "train")
        self._held_out = read_digits(folder, "t10k")
        self.training_samples = len(self._training.labels)
        self.held_out_samples = len(self._held_out.labels)

    def model(self, embedding: MakeEmbedding) -> nn.Layer:
        # Strides take the place of pooling, which makes a step on a CPU three times faster than LeNet's.
        return nn.Sequential(
            nn.Conv2D(1, 8, 5, stride=2),
            nn.ReLU(),
            nn.Conv2D(8, 16, 5, stride=2),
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


def _batch(digits: Digits, indices: Indices) -> Batch:
    images = digits.images[indices, np.newaxis].astype(np.float32) / 255
    return Batch([images], [digits.labels[indices].astype(np.int64)])
