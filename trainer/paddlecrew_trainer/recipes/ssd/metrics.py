"""COCO's mean average precision, from pycocotools.

Its two steps are taken apart. Each rank matches the detections of its own batches, which is the slow step, and only
the outcomes are gathered to be accumulated.
"""

import contextlib
import io
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from paddlecrew_trainer.recipes.ssd.model.boxes import to_coco
from paddlecrew_trainer.recipes.ssd.model.nms import Detections

_THRESHOLDS = 10


class Outcome(NamedTuple):
    """Of one class: how many objects there were, and a column for each detection."""

    objects: int
    images: NDArray[np.int32]
    scores: NDArray[np.float64]
    matched: NDArray[np.bool_]
    """A row for each threshold of overlap, from 0.5 to 0.95."""
    ignored: NDArray[np.bool_]


_NOTHING = Outcome(0, np.empty(0, np.int32), np.empty(0), *np.empty((2, _THRESHOLDS, 0), bool))


def match_detections(truths: Sequence[NDArray[np.void]], found: dict[int, Detections], classes: int) -> list[Outcome]:
    """Takes the annotations of some images, and their detections in pixels by the images' numbers."""
    objects = [
        {"image_id": image, "bbox": bbox.tolist(), "category_id": label, "iscrowd": crowd}
        for annotations in truths
        for image, bbox, label, crowd in annotations.tolist()
    ]
    detections = [
        {"image_id": image, "bbox": bbox, "category_id": label, "score": score}
        for image, each in found.items()
        for bbox, label, score in zip(*(part.tolist() for part in (to_coco(each.boxes), *each[1:])), strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = _evaluator(classes, _index(objects, found), _index(detections, found))
        evaluator.evaluate()
    by_class = np.array(evaluator.evalImgs).reshape(classes, -1)
    return [_joined(_outcome(result) for result in results if result) for results in by_class]


def mean_average_precisions(batches: Sequence[Sequence[Outcome]]) -> dict[str, float]:
    evaluator = _evaluator(len(batches[0]))
    evaluator.evalImgs = [_as_one_image(_joined(parts)) for parts in zip(*batches, strict=True)]
    evaluator.params.imgIds, evaluator.params.maxDets = [0], [None]
    evaluator._paramsEval = evaluator.params
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator.accumulate()
    precision = evaluator.eval["precision"]
    # It marks classes without objects by -1.
    by_threshold = precision[precision > -1].reshape(_THRESHOLDS, -1).mean(axis=1)
    return {"mAP": by_threshold.mean(), "mAP50": by_threshold[0], "mAP75": by_threshold[5]}


def _evaluator(classes: int, truth: COCO | None = None, detections: COCO | None = None) -> COCOeval:
    evaluator = COCOeval(truth, detections, "bbox")
    evaluator.params.catIds = list(range(classes))
    evaluator.params.areaRng = evaluator.params.areaRng[:1]
    return evaluator


def _index(annotations: list[dict[str, Any]], images: dict[int, Detections]) -> COCO:
    # pycocotools takes a match with the id 0 for none.
    for number, annotation in enumerate(annotations, 1):
        annotation.update(id=number, area=annotation["bbox"][2] * annotation["bbox"][3])
    index = COCO()
    index.dataset = {"images": [{"id": image} for image in images], "annotations": annotations, "categories": []}
    index.createIndex()
    return index


def _outcome(result: dict[str, Any]) -> Outcome:
    scores = np.array(result["dtScores"])
    images = np.full(len(scores), result["image_id"], np.int32)
    return Outcome(int((result["gtIgnore"] == 0).sum()), images, scores, result["dtMatches"] > 0, result["dtIgnore"])


def _joined(parts: Iterable[Outcome]) -> Outcome:
    objects, *columns = zip(_NOTHING, *parts, strict=True)
    return Outcome(sum(objects), *(np.concatenate(column, axis=-1) for column in columns))


def _as_one_image(outcome: Outcome) -> dict[str, Any]:
    # Equal scores then rank as they do in one evaluation of all images, however the ranks shared them.
    order = np.argsort(outcome.images, kind="stable")
    return {
        "dtScores": outcome.scores[order],
        "dtMatches": outcome.matched[:, order],
        "dtIgnore": outcome.ignored[:, order],
        "gtIgnore": np.zeros(outcome.objects),
    }
