"""Training alone or collectively: every rank holds the whole model and applies the gradient of the global batch."""

import os

import numpy as np
import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.arrays import State
from paddlecrew_trainer.engines.base import Engine, Share, local_embedding
from paddlecrew_trainer.engines.device_queue import has_queue
from paddlecrew_trainer.engines.process_group import ProcessGroup
from paddlecrew_trainer.engines.reduction import Reduction
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.settings import Placement, Settings


class CollectiveEngine(Engine):
    mode = "collective"

    def __init__(self, recipe: Recipe, settings: Settings, placement: Placement) -> None:
        if placement.ranks > 1:
            _join_ranks()
        self.group = ProcessGroup(placement.rank, placement.ranks, _all_reduce)
        self._build(recipe, settings, local_embedding)
        if self.group.size > 1:
            # Equal seeds give equal weights only on equal hardware.
            for weight in self.model.parameters():
                paddle.distributed.broadcast(weight, src=0)
            self._reduction = Reduction(self._weights)

    def update(self, loss: paddle.Tensor | None, share: Share, learning_rate: float, may_wait: bool) -> None:
        if self.group.size > 1:
            is_timed = may_wait or not has_queue()
            seconds = self._reduction.sum_gradients(loss, share, is_timed)
            if is_timed:
                self.seconds_with_peers = seconds
        elif loss is not None:
            (loss / max(share.units, 1)).backward()
        self._apply_gradients(learning_rate)

    def start_with(self, state: State) -> None:
        self.take(self.group.stream(state))


def _join_ranks() -> None:
    """Paddle moves the rank to the device that its variables name, and --device may have chosen another."""
    kind, _, index = paddle.get_device().partition(":")
    os.environ["PADDLE_DISTRI_BACKEND"] = "gloo" if kind == "cpu" else "nccl"
    if index:
        os.environ.update(FLAGS_selected_gpus=index)
    paddle.distributed.init_parallel_env()


def _all_reduce(values: NDArray[np.int64]) -> NDArray[np.int64]:
    tensor = paddle.to_tensor(values)
    paddle.distributed.all_reduce(tensor)
    return np.asarray(tensor.numpy())
