"""The detector, its data and its metric, as the training loop wants them."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from paddlecrew_trainer.checksums import short_hash
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Indices, MakeEmbedding, Recipe
from paddlecrew_trainer.recipes.ssd.data.augmentation import augment
from paddlecrew_trainer.recipes.ssd.data.images import resized
from paddlecrew_trainer.recipes.ssd.data.records import open_records
from paddlecrew_trainer.recipes.ssd.listing import Options
from paddlecrew_trainer.recipes.ssd.metrics import Outcome, match_detections, mean_average_precisions
from paddlecrew_trainer.recipes.ssd.model.loss import count_matches, multibox_losses
from paddlecrew_trainer.recipes.ssd.model.network import Decoder, Detector
from paddlecrew_trainer.recipes.ssd.model.nms import detect
from paddlecrew_trainer.recipes.ssd.model.priors import match, prior_boxes
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES
from paddlecrew_trainer.recipes.ssd.predict import CATEGORIES
from paddlecrew_trainer.settings import Settings


class Ssd(Recipe):
    def __init__(self, settings: Settings, options: Options) -> None:
        self._size_name, self._size = options.size, SIZES[options.size]
        self._priors = prior_boxes(self._size)
        self._training, self._held_out = open_records(settings, options)
        self._categories = [category.model_dump() for category in self._training.categories]
        self.training_samples, self.held_out_samples = len(self._training), len(self._held_out)

    def model(self, embedding: MakeEmbedding) -> nn.Layer:
        return Detector(self._size, len(self._categories))

    def input_spec(self) -> list[paddle.static.InputSpec]:
        return [paddle.static.InputSpec([None, self._size.side, self._size.side, 3], "uint8", "images")]

    def training_batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        records = self._training
        views = [augment(records.image(index), records.objects(index), self._size, random) for index in indices]
        offsets, labels = map(np.stack, zip(*(match(self._priors, objects) for _, objects in views), strict=True))
        return Batch([np.stack([np.asarray(view) for view, _ in views])], [offsets, labels], count_matches(labels))

    def held_out_batch(self, indices: Indices) -> Batch:
        images = [np.asarray(resized(self._held_out.image(index), self._size.side)) for index in indices]
        return Batch([np.stack(images)], [indices])

    def losses(self, output: paddle.Tensor, *targets: paddle.Tensor) -> paddle.Tensor:
        return multibox_losses(output, *targets)

    def score(self, output: paddle.Tensor, batch: Batch) -> list[Outcome]:
        records, decoded = self._held_out, (part.numpy() for part in self._decoder(output))
        found = {
            index: detect(boxes, probabilities, records.image_sizes[index])
            for index, boxes, probabilities in zip(batch.targets[0].tolist(), *decoded, strict=True)
        }
        return match_detections([records.annotations(index) for index in found], found, len(self._categories))

    def metrics(self, scores: list[list[Outcome]]) -> dict[str, float]:
        return mean_average_precisions(scores)

    def facts(self) -> dict[str, Any]:
        names = json.dumps([category["name"] for category in self._categories])
        digest = short_hash(names.encode(), 8)
        return {"--size": self._size_name, "categories": f"{len(self._categories)} ({digest})"}

    def data_digest(self) -> str:
        return self._training.digest()

    def adopt(self, facts: Mapping[str, Any], /) -> Sequence[str]:
        """A model of other categories still lends its backbone."""
        if (size := facts.get("--size")) != self._size_name:
            raise TrainerError("ModelMismatch", f"the model of --start-from needs --size {size}")
        return () if facts.get("categories") == self.facts()["categories"] else ("heads.",)

    def save_files(self, folder: Path) -> None:
        (folder / CATEGORIES).write_text(json.dumps(self._categories, indent=2) + "\n")

    def for_export(self, model: nn.Layer) -> nn.Layer:
        return nn.Sequential(model, self._decoder)

    @cached_property
    def _decoder(self) -> Decoder:
        """Made late, since loaders fork from this recipe, and must do so before anything is on a GPU."""
        return Decoder(self._size)
