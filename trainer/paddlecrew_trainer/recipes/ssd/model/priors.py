"""The fixed boxes that the network corrects, and what each of them should say of an image."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.recipes.ssd.model.boxes import Boxes, centres, coverage, extents, overlaps
from paddlecrew_trainer.recipes.ssd.model.sizes import Size

BACKGROUND, IGNORED = 0, -1
MATCHING_OVERLAP = 0.5
# The units of an offset: a shift as a fraction of the prior, and the logarithm of a stretch.
SHIFT_UNIT, STRETCH_UNIT = 0.1, 0.2


class Objects(NamedTuple):
    boxes: Boxes
    """As fractions of the image."""
    classes: NDArray[np.int32]
    """From 0, in the order of the categories."""
    crowds: NDArray[np.bool_]


def prior_boxes(size: Size) -> Boxes:
    """In the order of the network's outputs: by stage, row, column and shape."""
    cells, maps = size.side, []
    for stage in size.stages:
        for layer in stage.layers:
            cells = math.ceil(cells / layer.stride)
        steps = (np.arange(cells) + 0.5) / cells
        middles = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 1, 2)
        halves = np.array([(scale * ratio**0.5, scale / ratio**0.5) for scale, ratio in stage.priors]) / 2
        maps.append(np.concatenate([middles - halves, middles + halves], axis=-1).reshape(-1, 4))
    # Matching reads one coordinate of all priors at a time.
    return np.asfortranarray(np.concatenate(maps), np.float32)


def match(priors: Boxes, objects: Objects) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Each prior's offsets, and its label: a class plus 1, BACKGROUND or IGNORED."""
    offsets, labels = np.zeros((len(priors), 4), np.float32), np.full(len(priors), BACKGROUND, np.int64)
    if objects.crowds.any():
        # A crowd is full of objects that nobody boxed, so finding one there is no mistake.
        labels[coverage(objects.boxes[objects.crowds], priors).max(axis=0) > MATCHING_OVERLAP] = IGNORED
    boxes, classes = objects.boxes[~objects.crowds], objects.classes[~objects.crowds]
    if len(boxes):
        matched, owners = _assign(overlaps(boxes, priors))
        labels[matched] = classes[owners] + 1
        offsets[matched] = _offsets(priors[matched], boxes[owners])
    return offsets, labels


def _assign(overlap: Boxes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A prior goes to the box that it overlaps most, if enough. But first each box gets the best prior still free."""
    for box in np.argsort(-overlap.max(axis=1)):
        prior = overlap[box].argmax()
        if overlap[box, prior] > 0:
            overlap[:, prior] = 0
            overlap[box, prior] = 1
    matched = np.flatnonzero(overlap.max(axis=0) >= MATCHING_OVERLAP)
    return matched, overlap[:, matched].argmax(axis=0)


def _offsets(priors: Boxes, boxes: Boxes) -> Boxes:
    sizes = extents(priors)
    shifts, stretches = (centres(boxes) - centres(priors)) / sizes, np.log(extents(boxes) / sizes)
    return np.concatenate([shifts / SHIFT_UNIT, stretches / STRETCH_UNIT], axis=1)
