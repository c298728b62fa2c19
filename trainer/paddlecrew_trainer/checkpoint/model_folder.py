"""A saved model on disk: finding one, and replacing only the trainer's own files in the output's `model/`."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlecrew_trainer.checkpoint.store import MANIFEST, STEP_FOLDERS, read_manifest
from paddlecrew_trainer.checksums import file_names, read_inventory, read_object, take_inventory, unchanged_files
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.output_folder import OutputFolder, check_free, in_the_way, is_vacant

ABOUT = "model.json"
METRICS = "metrics.json"
WEIGHTS = "weights.pdparams"


_INVENTORY = ".inventory.json"
_PROGRAM = [f"inference.{suffix}" for suffix in ("json", "pdmodel", "pdiparams", "pdiparams.info")]


@dataclass(frozen=True)
class Saved:
    folder: Path
    """With the files of the recipe's `save_files`."""
    weights: Path | None
    """None for a checkpoint."""
    about: Mapping[str, Any]
    """The recipe's name and its facts, and for a checkpoint the settings. Empty if there are only weights."""


def find_saved(path: Path) -> Saved:
    """Takes a model's folder, a file of weights, a checkpoint, or an output folder (its model, else its newest)."""
    try:
        for weights in (path, path / WEIGHTS, path / "model" / WEIGHTS):
            if weights.is_file() and weights.suffix == ".pdparams":
                described = weights.name == WEIGHTS and weights.with_name(ABOUT).exists()
                if (about := read_object(weights.with_name(ABOUT)) if described else {}) is None:
                    raise TrainerError("BadModel", f"{weights.with_name(ABOUT)} is damaged; name another model")
                return Saved(weights.parent, weights, about)
        steps = [*path.glob(STEP_FOLDERS), *path.glob(f"checkpoints/{STEP_FOLDERS}")]
        for folder in (path, *sorted(steps, reverse=True)):
            if (folder / MANIFEST).is_file():
                if (checkpoint := read_manifest(folder)) is None:
                    raise TrainerError("BadCheckpoint", f"{folder} is damaged; name another checkpoint")
                return Saved(folder, None, checkpoint.run)
    except OSError as error:
        raise TrainerError("BadModel", f"cannot read what is saved in {path}: {error}") from None
    raise TrainerError("ModelNotFound", f"{path} holds no saved model and no checkpoint; name a run's output folder")


class ModelFolder:
    def __init__(self, output: OutputFolder, save_files: Callable[[Path], None]) -> None:
        """Refuses now, before any training, a folder that could not take the model."""
        self._output, self._save_files = output, save_files
        self.path = output.folder / "model"
        self._own_files()

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Gives an empty folder to fill."""
        with self._output.temporary_folder("model") as temp:
            yield temp
            (temp / _INVENTORY).write_text(json.dumps(take_inventory(temp), indent=2) + "\n")
            self._output.publish(temp, self.path, record=_INVENTORY, keystone=WEIGHTS, old=self._own_files())

    def _own_files(self) -> list[str]:
        """Raises if something else is where a file of the model will go."""
        if not os.path.lexists(self.path):
            return []
        if self.path.is_symlink():
            raise in_the_way(self.path, "is a link, and the trainer does not replace what it leads to")
        self._output.check_folder(self.path)
        with self._output.temporary_folder("files") as temp:
            self._save_files(temp)
            names = [ABOUT, METRICS, WEIGHTS, *_PROGRAM, *file_names(temp)]
        if inventory := read_inventory(self.path / _INVENTORY):
            ours = [_INVENTORY, *unchanged_files(self.path, inventory)]
        elif self._is_export():
            ours = [name for name in (_INVENTORY, *names) if (self.path / name).is_file()]
        elif is_vacant(self.path):
            ours = []
        else:
            raise in_the_way(self.path, "is where the model goes, but was not written by the trainer")
        check_free(self.path, [_INVENTORY, *names], ours)
        return ours

    def _is_export(self) -> bool:
        """A stored model may have no inventory, and is then known by the form of an export."""
        about, metrics = (read_object(self.path / name) or {} for name in (ABOUT, METRICS))
        return "recipe" in about and "loss" in metrics and (self.path / "inference.pdiparams").is_file()
