"""Composes Fashion-MNIST's items into scenes to detect them in, as a data set in COCO's form."""

import argparse
import io
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from paddlecrew_trainer.checksums import read_object
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.mnist.dataset import SIDE, Digits, read_digits
from paddlecrew_trainer.recipes.ssd.model.boxes import coverage
from paddlecrew_trainer.storage.atomic_write import check_replaceable, write_files

NAMES = ("T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
INFO = {"description": "Scenes composed of items from Fashion-MNIST (Zalando SE, MIT licence)"}
SCENE = 128
SMALLEST, LARGEST = 24, 72
MOST_ITEMS = 5
MOST_HIDDEN = 0.4
"""Of an item's box, by those in front of it together."""


def write_scenes(source: Path, folder: Path, training: int, held_out: int) -> None:
    """Held-out scenes, with their clutter, are made of the held-out items alone."""
    lists = {split: folder / f"annotations/instances_{split}.json" for split in ("train", "val")}
    for file in lists.values():
        check_replaceable(file, lambda path: (read_object(path) or {}).get("info") == INFO)
    for seed, (split, prefix, count) in enumerate([("train", "train", training), ("val", "t10k", held_out)]):
        items = read_digits(source, prefix)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number in range(1, count + 1):
            scene, objects = _compose(items, np.random.default_rng([seed, number]))
            images.append({"id": number, "file_name": f"{number:06d}.jpg", "width": SCENE, "height": SCENE})
            scene.save(content := io.BytesIO(), "JPEG", quality=92)
            write_files({folder / split / images[-1]["file_name"]: content.getvalue()})
            annotations += [each | {"image_id": number} for each in objects]
        document = {
            "info": INFO,
            "images": images,
            "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
            "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES, 1)],
        }
        write_files({lists[split]: json.dumps(document).encode()}, partial(_differs_only_in_number, document))


def _differs_only_in_number(document: dict[str, Any], file: Path) -> bool:
    stored = read_object(file) or {}
    return stored.get("categories") == document["categories"] and all(
        ours == theirs
        for section in ("images", "annotations")
        for ours, theirs in zip(document[section], stored.get(section, ()), strict=False)
    )


def _compose(items: Digits, random: np.random.Generator) -> tuple[Image.Image, list[dict[str, Any]]]:
    scene, objects = _ground(items, random), []
    boxes, hidden = np.empty((0, 4)), np.empty(0)
    for index in random.integers(len(items.labels), size=random.integers(1, MOST_ITEMS + 1)):
        item = _cut_out(Image.fromarray(items.images[index]), int(random.integers(SMALLEST, LARGEST + 1)), random)
        corners = random.integers(SCENE + 1 - np.array(item.size), size=(50, 2))
        places = np.hstack([corners, corners + item.size]).astype(float)
        hiding = hidden + coverage(places, boxes)
        for place in np.flatnonzero((hiding <= MOST_HIDDEN).all(axis=1))[:1]:
            corner = tuple(corners[place].tolist())
            scene.paste(item, corner, item)
            boxes, hidden = np.vstack([boxes, places[place]]), np.append(hiding[place], 0)
            shape = {"bbox": [*corner, *item.size], "area": item.width * item.height, "iscrowd": 0}
            objects.append({"category_id": int(items.labels[index]) + 1} | shape)
    return scene, objects


def _ground(items: Digits, random: np.random.Generator) -> Image.Image:
    """Blotches of colour, with strokes, outlines, scraps of other items and noise."""
    blotches = Image.fromarray(random.integers(130, size=(5, 5, 3), dtype=np.uint8))
    ground = blotches.resize((SCENE, SCENE), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(ground)
    for _ in range(6):
        colour, ends = tuple(random.integers(256, size=3).tolist()), random.integers(SCENE, size=(2, 2))
        shape = int(random.integers(3))
        if shape == 0:
            pen.line(ends.ravel().tolist(), colour, int(random.integers(1, 4)))
        else:
            (pen.ellipse, pen.rectangle)[shape - 1](np.sort(ends, axis=0).ravel().tolist(), outline=colour)
    for index in random.integers(len(items.labels), size=6):
        top, left = random.integers(4, SIDE - 12, size=2)
        pixels = Image.fromarray(items.images[index, top : top + 8, left : left + 8])
        scrap = _cut_out(pixels, int(random.integers(8, 20)), random)
        ground.paste(scrap, random.integers(SCENE - 8, size=2).tolist(), scrap)
    noise = random.integers(-12, 13, size=(SCENE, SCENE, 1), dtype=np.int16)
    return Image.fromarray((np.asarray(ground) + noise).clip(0, 255).astype(np.uint8))


def _cut_out(grey: Image.Image, side: int, random: np.random.Generator) -> Image.Image:
    """Scaled, tinted, with its black ground made transparent, and cropped to what is left."""
    pixels = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR), np.float32)[..., np.newaxis]
    layers = np.concatenate([pixels * random.uniform(0.6, 1, 3), (pixels - 10) * 8], axis=2)
    item = Image.fromarray(layers.clip(0, 255).astype(np.uint8))
    return item.crop(item.getbbox())


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("source", type=Path, help="a folder with Fashion-MNIST's four IDX files")
    parser.add_argument("folder", type=Path, help="where to write the images and annotations")
    parser.add_argument("--training", type=int, default=16_000, metavar="SCENES", help="default: %(default)s")
    parser.add_argument("--held-out", type=int, default=1_000, metavar="SCENES", help="default: %(default)s")
    options = parser.parse_args()
    try:
        write_scenes(**vars(options))
    except (TrainerError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"wrote {options.training:,} scenes to train on and {options.held_out:,} held out to {options.folder}")


if __name__ == "__main__":
    main()
