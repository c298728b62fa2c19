"""A data set converted once into what is quick to read: arrays of boxes, and one file of images at a modest size.

Ranks map the arrays and read the images by offset, so they share the page cache and hold next to nothing themselves.
"""

import io
import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from paddlecrew_trainer.checksums import crc_of, digest_of
from paddlecrew_trainer.data.cache import cached_folder
from paddlecrew_trainer.data.case_insensitive import find_all
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.data.coco import Category, find_annotations, find_images, read_coco
from paddlecrew_trainer.recipes.ssd.data.images import read_image
from paddlecrew_trainer.recipes.ssd.listing import Options
from paddlecrew_trainer.recipes.ssd.model.boxes import from_coco
from paddlecrew_trainer.recipes.ssd.model.priors import Objects
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES, Size
from paddlecrew_trainer.settings import Settings

_FORMAT = 2
"""Raised whenever the same files are read differently, so that older records are not used."""
_IMAGES_AT_ONCE = 500
_MOST_THREADS = 16

log = logging.getLogger(__name__)


class Records:
    def __init__(self, data: Path, source: Path, cache: Path, size: Size, trained: list[Category] | None) -> None:
        # The annotations are converted first: they name the images, whose changes count too.
        facts = {"format": _FORMAT, "trained": trained}
        index = cached_folder(cache, "ssd-boxes", [source], facts, partial(_write_index, source, trained))
        self.categories = [Category(**each) for each in json.loads((index / "categories.json").read_bytes())]
        self.image_sizes, self._annotations, self._first_annotations = (
            _mapped(index / f"{name}.npy") for name in ("sizes", "annotations", "starts")
        )
        names = _names(index)
        folder = find_images(data, source, names[0])
        paths = find_all(folder, names)
        self._folder, self._index = folder.resolve(), index
        form = {"format": _FORMAT, "side": size.record_side, "encoding": size.record_format}
        build = partial(_write_images, paths, self.image_sizes, size)
        images = cached_folder(cache, "ssd-images", [source, *paths], form, build)
        self._images, self._first_bytes = (images / "images.bin").open("rb"), _mapped(images / "starts.npy")
        self._checksums = _mapped(images / "checksums.npy")

    def __len__(self) -> int:
        return len(self.image_sizes)

    def digest(self) -> str:
        """Of the images' own files, since another Pillow may encode the records otherwise."""
        return digest_of([self._checksums, *(self._annotations[name] for name in ("image", "bbox", "class", "crowd"))])

    def image_files(self) -> set[str]:
        return set(map(os.path.normpath, find_all(self._folder, _names(self._index))))

    def image(self, index: int) -> Image.Image:
        start, end = self._first_bytes[index : index + 2].tolist()
        return Image.open(io.BytesIO(os.pread(self._images.fileno(), end - start, start)))

    def annotations(self, index: int) -> NDArray[np.void]:
        """As the source gave them, in its pixels."""
        return self._annotations[self._first_annotations[index] : self._first_annotations[index + 1]]

    def objects(self, index: int) -> Objects:
        annotations = self.annotations(index)
        boxes = (from_coco(annotations["bbox"]) / np.tile(self.image_sizes[index], 2)).clip(0, 1)
        return Objects(boxes, annotations["class"], annotations["crowd"])


def open_records(settings: Settings, options: Options) -> tuple[Records, Records]:
    """Those to train on and those held out, converted first if they are missing or stale."""
    data, size = settings.data, SIZES[options.size]
    training_file = find_annotations(data, options.train_annotations, "train", "--train-annotations")
    held_out_file = find_annotations(data, options.held_out_annotations, "val", "--held-out-annotations")
    training = Records(data, training_file, settings.cache, size, None)
    held_out = Records(data, held_out_file, settings.cache, size, training.categories)
    if both := training.image_files() & held_out.image_files():
        fault = f"{len(both)} images of {held_out_file} are also in {training_file}, such as {min(both)}"
        if not options.held_out_annotations:
            raise TrainerError(
                "BadData", f"{fault}; keep them apart, or name that file with --held-out-annotations to test on them"
            )
        log.warning("%s, so mAP will look better than it is", fault)
    return training, held_out


def _names(index: Path) -> list[str]:
    return list(json.loads((index / "names.json").read_bytes()))


def _mapped(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r"))


def _write_index(source: Path, trained: list[Category] | None, folder: Path) -> None:
    categories, images, annotations = read_coco(source, trained)
    (folder / "categories.json").write_text(json.dumps([category.model_dump() for category in categories]))
    (folder / "names.json").write_text(json.dumps([image.file_name.replace("\\", "/") for image in images]))
    np.save(folder / "sizes.npy", [(image.width, image.height) for image in images])
    np.save(folder / "annotations.npy", annotations)
    np.save(folder / "starts.npy", np.searchsorted(annotations["image"], np.arange(len(images) + 1)))
    counts = len(images), len(annotations), annotations["crowd"].sum(), len(categories)
    log.info("%s has %d images, %d boxes (%d of crowds) and %d categories", source, *counts)


def _write_images(paths: list[Path], image_sizes: NDArray[np.int64], size: Size, folder: Path) -> None:
    checksums = np.zeros(len(paths), np.uint32)

    def encode(index: int) -> bytes:
        image, record = read_image(paths[index], tuple(image_sizes[index].tolist())), io.BytesIO()
        image = image.resize(np.minimum(image.size, size.record_side).tolist(), Image.Resampling.BILINEAR)
        image.save(record, size.record_format, quality=92)
        checksums[index] = crc_of(paths[index])
        return record.getvalue()

    starts, threads = [0], min(os.cpu_count() or 1, _MOST_THREADS)
    with (folder / "images.bin").open("wb") as stream, ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(paths), _IMAGES_AT_ONCE):
            if first and first % (20 * _IMAGES_AT_ONCE) == 0:
                log.info("converted %d of %d images", first, len(paths))
            for record in pool.map(encode, range(len(paths))[first : first + _IMAGES_AT_ONCE]):
                starts.append(starts[-1] + stream.write(record))
    np.save(folder / "starts.npy", starts)
    np.save(folder / "checksums.npy", checksums)
