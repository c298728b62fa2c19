"""`paddlecrew-predict mnist`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from paddlecrew_trainer.recipes.mnist.dataset import read_images
from paddlecrew_trainer.training.export import SavedModel

_BATCH = 1024


def classify(model: SavedModel, inputs: list[Path], options: None) -> Iterator[str]:
    """The class of each image."""
    for file in inputs:
        images = read_images(file)
        for start in range(0, len(images), _BATCH):
            scores = model(images[start : start + _BATCH, np.newaxis].astype(np.float32) / 255)
            yield from map(str, scores.argmax(axis=1))
