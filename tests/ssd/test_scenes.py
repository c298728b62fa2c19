import numpy as np

from paddlecrew_trainer.recipes.mnist.dataset import encode_idx, read_digits
from paddlecrew_trainer.recipes.ssd.data.coco import read_coco
from paddlecrew_trainer.recipes.ssd.model.boxes import from_coco, overlaps
from paddlecrew_trainer.recipes.ssd.scenes import write_scenes
from tests.ssd.datasets import FASHION_MNIST


def test_scenes_hold_one_to_five_items_of_ten_classes_and_many_sizes_that_often_overlap(tmp_path):
    write_scenes(FASHION_MNIST, tmp_path, 1, 150)
    annotations = read_coco(tmp_path / "annotations/instances_val.json").annotations
    scenes = [from_coco(annotations["bbox"][annotations["image"] == image]) for image in range(150)]
    sides = annotations["bbox"][:, 2:].max(axis=1)
    assert {len(boxes) for boxes in scenes} == {1, 2, 3, 4, 5}
    assert set(annotations["class"]) == set(range(10))
    assert sides.max() >= 3 * sides.min()
    assert np.mean([np.triu(overlaps(boxes, boxes), 1).any() for boxes in scenes]) > 0.5


def test_held_out_scenes_owe_nothing_to_the_training_items(tmp_path):
    items = read_digits(FASHION_MNIST, "t10k")
    for name, training in (("one", slice(20, 40)), ("other", slice(40, 60))):
        (tmp_path / name).mkdir()
        for prefix, part in (("train", training), ("t10k", slice(20))):
            (tmp_path / name / f"{prefix}-images-idx3-ubyte").write_bytes(encode_idx(items.images[part]))
            (tmp_path / name / f"{prefix}-labels-idx1-ubyte").write_bytes(encode_idx(items.labels[part]))
        write_scenes(tmp_path / name, tmp_path / name, 1, 1)
    for split, alike in (("val", True), ("train", False)):
        one, other = ((tmp_path / name / split / "000001.jpg").read_bytes() for name in ("one", "other"))
        assert (one == other) == alike
