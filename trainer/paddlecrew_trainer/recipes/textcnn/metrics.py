"""F1 and precision at k, from counts that add up over batches and ranks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TOPS = (1, 3, 5)


class Counts(NamedTuple):
    rows: int
    right: NDArray[np.int64]
    given: NDArray[np.int64]
    true: NDArray[np.int64]
    """For each label, as are the two above. The last stands for all that the dictionary lacks."""
    right_in_tops: NDArray[np.int64]


def count(probabilities: NDArray[np.float32], truth: NDArray[np.float32], threshold: float) -> Counts:
    """`truth` has one more column, for labels that the model cannot give. They count as missed."""
    given, true = np.pad(probabilities > threshold, [(0, 0), (0, 1)]), truth.astype(np.int64)
    ranked = np.take_along_axis(true, likeliest(probabilities, max(TOPS)), axis=1)
    tops = np.array([ranked[:, :top].sum() for top in TOPS])
    return Counts(len(true), (true * given).sum(axis=0), given.sum(axis=0), true.sum(axis=0), tops)


def summarise(parts: Sequence[Counts]) -> dict[str, float]:
    rows, right, given, true, tops = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    # A label that was neither true nor given has no F1.
    seen = np.flatnonzero((given + true)[:-1])
    return {
        "micro_f1": 2 * right.sum() / max((given + true).sum(), 1),
        "macro_f1": (2 * right[seen] / (given + true)[seen]).sum() / max(len(seen), 1),
        **{f"precision_at_{top}": hits / (top * rows) for top, hits in zip(TOPS, tops, strict=True)},
    }


def likeliest(probabilities: NDArray[np.float32], top: int) -> NDArray[np.intp]:
    return np.argsort(-probabilities, axis=-1, kind="stable")[..., :top]
