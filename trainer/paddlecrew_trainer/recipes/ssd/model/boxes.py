"""Geometry. A box is left, top, right and bottom, along an array's last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.floating[Any]]

# Floors a divisor, so that a box without area overlaps nothing.
_TINY = 1e-12


def from_coco(bbox: Boxes) -> Boxes:
    return np.concatenate([bbox[..., :2], bbox[..., :2] + bbox[..., 2:]], axis=-1)


def to_coco(boxes: Boxes) -> Boxes:
    return np.concatenate([boxes[..., :2], extents(boxes)], axis=-1)


def centres(boxes: Boxes) -> Boxes:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extents(boxes: Boxes) -> Boxes:
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Boxes) -> Boxes:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def overlaps(rows: Boxes, columns: Boxes) -> Boxes:
    """Intersection over union, for each pair."""
    shared = _intersections(rows, columns)
    return np.asarray(shared / np.maximum(areas(rows)[:, np.newaxis] + areas(columns) - shared, _TINY))


def coverage(rows: Boxes, columns: Boxes) -> Boxes:
    """How much of each column's box lies in each row's."""
    return np.asarray(_intersections(rows, columns) / np.maximum(areas(columns), _TINY))


def _intersections(rows: Boxes, columns: Boxes) -> Boxes:
    left, top, right, bottom = rows.T[..., np.newaxis]
    widths = np.minimum(right, columns[:, 2]) - np.maximum(left, columns[:, 0])
    heights = np.minimum(bottom, columns[:, 3]) - np.maximum(top, columns[:, 1])
    return np.asarray(np.maximum(widths, 0) * np.maximum(heights, 0))
