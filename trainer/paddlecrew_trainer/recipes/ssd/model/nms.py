"""Non-maximum suppression: from every prior's opinion to one box for each object."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paddlecrew_trainer.recipes.ssd.model.boxes import Boxes, overlaps

LEAST_SCORE = 0.01
MOST_OVERLAP = 0.45
CANDIDATES = 400
MOST_DETECTIONS = 100


class Detections(NamedTuple):
    """Of one image, the surest first."""

    boxes: Boxes
    """In pixels."""
    classes: NDArray[np.intp]
    scores: NDArray[np.float32]


def detect(
    boxes: Boxes, probabilities: NDArray[np.float32], image_size: ArrayLike, least_score: float = LEAST_SCORE
) -> Detections:
    """Takes the decoder's outputs for one image, and that image's width and height."""
    scores = probabilities.reshape(-1)
    candidates = np.flatnonzero(scores >= least_score)
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")[:CANDIDATES]]
    priors, classes = np.divmod(candidates, probabilities.shape[1])
    kept = np.flatnonzero(_survivors(boxes[priors], classes))[:MOST_DETECTIONS]
    return Detections(boxes[priors[kept]] * np.tile(image_size, 2), classes[kept], scores[candidates[kept]])


def _survivors(boxes: Boxes, classes: NDArray[np.intp]) -> NDArray[np.bool_]:
    suppresses = np.triu((overlaps(boxes, boxes) > MOST_OVERLAP) & (classes[:, np.newaxis] == classes), 1)
    alive = np.ones(len(boxes), bool)
    # Each round settles at least one more box, and mostly a few rounds settle all, as going one by one would.
    while not np.array_equal(alive, alive := ~suppresses[alive].any(axis=0)):
        pass
    return alive
