"""Finds and checks the files of a folder laid out as MNIST is."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.data.case_insensitive import find_all
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.mnist.idx import read_idx

SIDE = 28
CLASSES = 10


class Digits(NamedTuple):
    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]


def read_digits(folder: Path, prefix: str) -> Digits:
    """Reads the part whose files start with `prefix`: train or t10k."""
    images_file, labels_file = _find(folder, f"{prefix}-images", 3), _find(folder, f"{prefix}-labels", 1)
    images, labels = read_images(images_file), read_idx(labels_file, 1)
    if len(images) != len(labels):
        raise TrainerError(
            "BadData", f"{images_file} holds {len(images)} images, but {labels_file} holds {len(labels)} labels"
        )
    if labels.max() >= CLASSES:
        raise TrainerError("BadData", f"{labels_file} holds the label {labels.max()}; mnist needs 0 to {CLASSES - 1}")
    return Digits(images, labels)


def read_images(file: Path) -> NDArray[np.uint8]:
    images = read_idx(file, 3)
    if images.shape[1:] != (SIDE, SIDE):
        size = f"{images.shape[1]}x{images.shape[2]}"
        raise TrainerError("BadData", f"{file} holds images of {size}; mnist needs {SIDE}x{SIDE}")
    return images


def _find(folder: Path, stem: str, dimensions: int) -> Path:
    names = [f"{stem}{joint}idx{dimensions}-ubyte{suffix}" for suffix in ("", ".gz") for joint in "-."]
    try:
        present = sorted(path.name for path in folder.iterdir())
        # Some archive tools unpack each file into a folder of the same name.
        for place in (folder, *find_all(folder, names)):
            for file in find_all(place, names):
                if file.is_file():
                    return file
    except OSError as error:
        raise TrainerError(
            "DataNotFound", f"cannot open the folder {folder}: {error.strerror}; --data names a folder of IDX files"
        ) from None
    contents = ", ".join(present[:8]) + (", ..." if len(present) > 8 else "") or "nothing"
    raise TrainerError("DataNotFound", f"{folder} has no {names[0]}, plain or .gz; it holds {contents}")
