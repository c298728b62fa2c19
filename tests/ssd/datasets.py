"""Small data sets in COCO's form."""

import json

from PIL import Image

from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.recipes.ssd.data.records import open_records
from tests.jobs import ROOT

FASHION_MNIST = ROOT / ".tools/fashion-mnist/usr/share/datasets/fashion-mnist"


def document():
    """With gaps in its ids, categories and boxes out of order, a crowd, and an image without boxes."""
    return {
        "images": [
            {"id": 70, "file_name": "a.png", "width": 200, "height": 100},
            {"id": 0, "file_name": "empty.png", "width": 40, "height": 60},
            {"id": 5, "file_name": "b.png", "width": 80, "height": 80},
        ],
        "annotations": [
            {"id": 0, "image_id": 5, "category_id": 90, "bbox": [8, 16, 40, 20.5], "iscrowd": 0},
            {"id": 1, "image_id": 70, "category_id": 3, "bbox": [20, 10, 100, 50], "segmentation": [[1, 2, 3, 4]]},
            {"id": 2, "image_id": 5, "category_id": 17, "bbox": [0, 40, 80, 40], "iscrowd": 1},
        ],
        "categories": [{"id": 90, "name": "brush"}, {"id": 3, "name": "car"}, {"id": 17, "name": "猫"}],
    }


def write_dataset(folder, content=None, annotations="annotations/instances_{}2017.json", images="{}2017"):
    """Training images are red, and held-out ones, of the same names, blue."""
    content = content or document()
    for split, colour in (("train", "red"), ("val", "blue")):
        file = folder / annotations.format(split)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content))
        (folder / images.format(split)).mkdir(parents=True, exist_ok=True)
        for image in content["images"]:
            place = folder / images.format(split) / image["file_name"]
            Image.new("RGB", (image["width"], image["height"]), colour).save(place)
    return folder


def records_of(folder, *options, size="small"):
    arguments = ["ssd", "--data", str(folder), "--cache", str(folder / "cache"), "--size", size, *options]
    return open_records(*parse_settings(arguments, {}, RECIPES).recipe_arguments)
