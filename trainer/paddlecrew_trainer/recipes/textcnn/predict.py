"""`paddlecrew-predict textcnn`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.textcnn.dictionaries import Dictionaries
from paddlecrew_trainer.recipes.textcnn.encoded import Encoded
from paddlecrew_trainer.recipes.textcnn.listing import TaggingOptions
from paddlecrew_trainer.recipes.textcnn.metrics import likeliest
from paddlecrew_trainer.recipes.textcnn.rows import list_files, read_rows
from paddlecrew_trainer.training.export import SavedModel

_BATCH = 256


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
