"""The tagger, its corpus and its scores, and `paddlecrew-predict textcnn`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Indices, MakeEmbedding, Recipe
from paddlecrew_trainer.recipes.textcnn.corpus import Encoded, open_corpus
from paddlecrew_trainer.recipes.textcnn.dictionaries import UNKNOWN_ID, Dictionaries
from paddlecrew_trainer.recipes.textcnn.listing import Options, TaggingOptions
from paddlecrew_trainer.recipes.textcnn.metrics import Counts, count, likeliest, summarise
from paddlecrew_trainer.recipes.textcnn.model import Tagger
from paddlecrew_trainer.recipes.textcnn.rows import list_files, read_rows
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.training.export import SavedModel

WORD_DROPOUT = 0.1
"""In training, this share of the words is taken for <UNK>, as the words of new titles often are."""
_BATCH = 256


class TextCnn(Recipe):
    def __init__(self, settings: Settings, options: Options) -> None:
        self._dictionaries, self._training, self._held_out = open_corpus(settings, options)
        self._labels, self._threshold = len(self._dictionaries.labels), options.threshold
        self.training_samples, self.held_out_samples = len(self._training), len(self._held_out)

    def model(self, embedding: MakeEmbedding) -> nn.Layer:
        return Tagger(embedding, len(self._dictionaries.words), len(self._dictionaries.topics), self._labels)

    def input_spec(self) -> list[paddle.static.InputSpec]:
        titles = [paddle.static.InputSpec([None, None], "int64", name) for name in ("first", "second", "third")]
        return [*titles, paddle.static.InputSpec([None], "int64", "topics")]

    def training_batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        known = self._training.label_counts(indices, self._labels)[:, :-1]
        *titles, topics = self._training.inputs(indices)
        for title in titles:
            title[(random.random(title.shape) < WORD_DROPOUT) & (title != 0)] = UNKNOWN_ID
        return Batch([*titles, topics], [np.ascontiguousarray(known)])

    def held_out_batch(self, indices: Indices) -> Batch:
        return Batch(self._held_out.inputs(indices), [self._held_out.label_counts(indices, self._labels)])

    def losses(self, output: paddle.Tensor, *targets: paddle.Tensor) -> paddle.Tensor:
        return nn.functional.binary_cross_entropy_with_logits(output, targets[0], reduction="none")

    def score(self, output: paddle.Tensor, batch: Batch) -> Counts:
        return count(nn.functional.sigmoid(output).numpy(), batch.targets[0], self._threshold)

    def metrics(self, scores: list[Counts]) -> dict[str, float]:
        return summarise(scores)

    def facts(self) -> dict[str, Any]:
        return {f"the dictionary of {kind}": digest for kind, digest in self._dictionaries.digests().items()}

    def data_digest(self) -> str:
        return self._training.digest()

    def adopt(self, facts: Mapping[str, Any], /) -> Sequence[str]:
        """Another dictionary renews the layer that depends on it, which is named after it."""
        return [f"{name.split()[-1]}." for name, digest in self.facts().items() if facts.get(name) != digest]

    def save_files(self, folder: Path) -> None:
        self._dictionaries.save(folder)

    def for_export(self, model: nn.Layer) -> nn.Layer:
        return Probabilities(model)


class Probabilities(nn.Layer):  # type: ignore[misc]
    def __init__(self, tagger: nn.Layer) -> None:
        super().__init__()
        self.tagger = tagger

    def forward(
        self, first: paddle.Tensor, second: paddle.Tensor, third: paddle.Tensor, topics: paddle.Tensor
    ) -> paddle.Tensor:
        return nn.functional.sigmoid(self.tagger(first, second, third, topics))


def tag(model: SavedModel, inputs: list[Path], options: TaggingOptions) -> Iterator[dict[str, object]]:
    """For each row, its labels with their probabilities, the likeliest first."""
    try:
        dictionaries = Dictionaries.load(model.folder)
    except OSError as error:
        raise TrainerError("BadModel", f"cannot open the model's {error.filename}: {error.strerror}") from None
    for file in (file for path in inputs for file in list_files(path)):
        unread = read_rows(file, labelled=False)
        while rows := list(itertools.islice(unread, _BATCH)):
            answers = model(*Encoded.of(rows, dictionaries).inputs(np.arange(len(rows))))
            for row, probabilities in zip(rows, answers, strict=True):
                chosen = likeliest(probabilities, options.top or int((probabilities > options.threshold).sum()))
                labels = {dictionaries.labels[label]: round(float(probabilities[label]), 4) for label in chosen}
                yield {"file": str(file), "line": row.line, "labels": labels}
