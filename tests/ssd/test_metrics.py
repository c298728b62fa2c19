import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from paddlecrew_trainer.recipes.ssd.data.coco import ANNOTATION
from paddlecrew_trainer.recipes.ssd.metrics import match_detections, mean_average_precisions
from paddlecrew_trainer.recipes.ssd.model.boxes import from_coco, to_coco
from paddlecrew_trainer.recipes.ssd.model.nms import Detections

IMAGES, CLASSES = 30, 4


def guesses(random):
    """With crowds, images that lack objects or detections, a class without objects, and equal scores."""
    truths, found = [], {}
    for image in range(IMAGES):
        bboxes = random.uniform(10, 60, (random.integers(5), 4))
        truth = np.array([(image, bbox, random.integers(3), random.random() < 0.2) for bbox in bboxes], ANNOTATION)
        seen = np.repeat(truth, random.integers(3, size=len(truth)))
        classes = np.where(random.random(len(seen)) < 0.8, seen["class"], random.integers(CLASSES, size=len(seen)))
        boxes = from_coco(seen["bbox"] + random.uniform(-4, 4, (len(seen), 4)))
        truths.append(truth)
        found[image] = Detections(boxes, classes, random.random(len(seen)).round(1))
    return truths, found


def evaluated_at_once(truths, found):
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(IMAGES)],
        "categories": [{"id": label} for label in range(CLASSES)],
        "annotations": [
            {"id": number, "image_id": image, "bbox": list(bbox), "category_id": label, "iscrowd": crowd, "area": 1}
            for number, (image, bbox, label, crowd) in enumerate(np.concatenate(truths).tolist(), 1)
        ],
    }
    truth.createIndex()
    rows = [
        (image, *to_coco(box), score, label) for image in found for box, label, score in zip(*found[image], strict=True)
    ]
    evaluator = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return dict(zip(["mAP", "mAP50", "mAP75"], evaluator.stats, strict=False))


@pytest.mark.parametrize("batches", [1, 4, IMAGES])
def test_shared_evaluation_gives_the_figures_of_pycocotools_on_the_whole_set(batches):
    truths, found = guesses(np.random.default_rng(batches))
    outcomes = [
        match_detections(
            truths[first::batches], {image: found[image] for image in range(first, IMAGES, batches)}, CLASSES
        )
        for first in range(batches)
    ]
    expected = evaluated_at_once(truths, found)
    assert 0.1 < expected["mAP50"] < 0.9
    assert mean_average_precisions(outcomes) == pytest.approx(expected, abs=1e-12)


def test_finding_nothing_scores_zero():
    truths, _ = guesses(np.random.default_rng(0))
    nothing = dict.fromkeys(range(IMAGES), Detections(np.empty((0, 4)), np.empty(0, int), np.empty(0)))
    assert mean_average_precisions([match_detections(truths, nothing, CLASSES)]) == {"mAP": 0, "mAP50": 0, "mAP75": 0}
