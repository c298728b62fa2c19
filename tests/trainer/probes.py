"""Recipes that show what the loop and the engines do. This file is also a training command, as a user's would be.

Their `--data` is a folder. If it holds `fault.json`, a rank of `sequences` sends itself a signal at a step, once.
"""

import json
import os
import sys

import numpy as np
import paddle
from paddle import nn

from paddlecrew_trainer.main import main
from paddlecrew_trainer.recipe import Batch, Recipe
from paddlecrew_trainer.recipes import RECIPES, Listing


class Tally(Recipe):
    """Each sample has a weight and an embedding row of its own, and a gradient of -1 for both and 0 for all others.

    After SGD the weights are therefore a count of whose updates arrived.
    """

    training_samples = held_out_samples = 13

    def __init__(self, folder):
        pass

    def model(self, embedding):
        return TallyModel(embedding)

    def input_spec(self):
        return [paddle.static.InputSpec([None], "int64")]

    def order(self, pass_number, random):
        return np.arange(self.training_samples)

    def training_batch(self, indices, random):
        return Batch([indices], [])

    def held_out_batch(self, indices):
        return Batch([indices], [])

    def losses(self, output):
        return -output

    def score(self, output, batch):
        return batch.inputs[0].tolist()

    def metrics(self, scores):
        seen = [sample for score in scores for sample in score]
        return {"scored": len(seen), "distinct": len(set(seen))}


class Units(Tally):
    """Sample n counts as n units, so the first has none."""

    def training_batch(self, indices, random):
        return Batch([indices], [], units=indices.sum())


class Large(Tally):
    """Its weights take 68 MB."""

    def model(self, embedding):
        return TallyModel(embedding, idle=17_000_000)


class TallyModel(nn.Layer):
    def __init__(self, embedding, idle=1):
        super().__init__()
        self.dense = self.create_parameter([13], default_initializer=nn.initializer.Constant(0))
        self.idle = self.create_parameter([idle], default_initializer=nn.initializer.Constant(1))
        self.sparse = embedding(14, 4)

    def forward(self, samples):
        return paddle.gather(self.dense, samples) + self.sparse(samples + 1).sum(axis=1)


class Sequences(Recipe):
    """Tells the class of a sequence of 1 to 7 words from its last word, which only its length reveals.

    The model has a sparse embedding that is looked up twice, a GRU, dropout and batch norm.
    """

    training_samples, held_out_samples = 403, 101

    def __init__(self, folder):
        self._fault = folder / "fault.json"
        self._batches = 0
        random = np.random.default_rng(0)
        self._lengths = random.integers(1, 8, 504)
        self._words = random.integers(1, 21, (504, 7)) * (np.arange(7) < self._lengths[:, None])
        self._labels = self._words[np.arange(504), self._lengths - 1] % 3

    def model(self, embedding):
        return SequenceModel(embedding)

    def input_spec(self):
        return [paddle.static.InputSpec([None, None], "int64"), paddle.static.InputSpec([None], "int64")]

    def training_batch(self, indices, random):
        self._batches += 1
        self._suffer_fault()
        words, lengths = self._batch(indices).inputs
        # Augmentation: any word but the last may be replaced.
        replaced = (random.random(words.shape) < 0.2) & (np.arange(words.shape[1]) < lengths[:, None] - 1)
        return Batch([np.where(replaced, 1, words), lengths], [self._labels[indices]])

    def held_out_batch(self, indices):
        return self._batch(indices + self.training_samples)

    def losses(self, output, labels):
        return nn.functional.cross_entropy(output, labels, reduction="none")

    def score(self, output, batch):
        return int((output.numpy().argmax(axis=1) == batch.targets[0]).sum())

    def metrics(self, scores):
        return {"accuracy": sum(scores) / self.held_out_samples}

    def _batch(self, indices):
        lengths = self._lengths[indices]
        return Batch([self._words[indices, : lengths.max()], lengths], [self._labels[indices]])

    def _suffer_fault(self):
        try:
            fault = json.loads(self._fault.read_text())
        except FileNotFoundError:
            return
        if (fault["rank"], fault["step"]) == (int(os.environ.get("PADDLE_TRAINER_ID", 0)), self._batches):
            self._fault.unlink()
            os.kill(os.getpid(), fault["signal"])


class SequenceModel(nn.Layer):
    def __init__(self, embedding):
        super().__init__()
        self.words = embedding(21, 8)
        self.gru = nn.GRU(8, 16)
        self.norm = nn.BatchNorm1D(24, momentum=0.5)
        self.dropout = nn.Dropout(0.1)
        self.classes = nn.Linear(24, 3)

    def forward(self, words, lengths):
        _, last = self.gru(self.words(words), sequence_length=lengths)
        features = paddle.concat([last[0], self.words(words).sum(axis=1)], axis=1)
        return self.classes(self.dropout(self.norm(features)))


def _listing(name, **defaults):
    return Listing(summary=name, factory=f"{__name__}:{name}", data="a folder", **defaults)


PROBES = RECIPES | {
    "tally": _listing("Tally", passes=3, batch_size=4, learning_rate=4.0),
    "units": _listing("Units", passes=1, batch_size=4, learning_rate=1.0, optimizer="sgd"),
    "large": _listing("Large", passes=1, batch_size=13, learning_rate=13.0, optimizer="sgd"),
    "sequences": _listing("Sequences", passes=4, batch_size=32, learning_rate=0.01),
}

if __name__ == "__main__":
    sys.exit(main(recipes=PROBES))
