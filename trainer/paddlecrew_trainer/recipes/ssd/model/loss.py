"""The multibox loss, with hard negative mining."""

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.nn import functional

from paddlecrew_trainer.recipes.ssd.model.priors import BACKGROUND

NEGATIVES_PER_MATCH = 3


def count_matches(labels: NDArray[np.int64]) -> int:
    """What the loss is a mean over. An image without boxes counts for one, so that its worst mistakes teach too."""
    return int((labels > BACKGROUND).sum(axis=1).clip(min=1).sum())


def multibox_losses(predictions: paddle.Tensor, true_offsets: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
    """The sum for each image."""
    offsets, logits = predictions.split([4, -1], axis=2)
    matched, background = (labels > BACKGROUND).astype("float32"), (labels == BACKGROUND).astype("float32")
    misplaced = functional.smooth_l1_loss(offsets, true_offsets, reduction="none").sum(axis=2)
    mistaken = functional.cross_entropy(logits, labels.clip(min=BACKGROUND).unsqueeze(2), reduction="none").squeeze(2)
    worst_first = (mistaken * background).sort(axis=1, descending=True)
    negatives = NEGATIVES_PER_MATCH * matched.sum(axis=1, keepdim=True).clip(min=1)
    mined = (paddle.arange(labels.shape[1], dtype="float32") < negatives).astype("float32")
    return ((misplaced + mistaken) * matched + worst_first * mined).sum(axis=1)
