"""One of two ranks. Each compares the summed gradients with those that it gets alone from the whole batch."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.distributed.fleet.utils import recompute

from paddlecrew_trainer.engines import reduction
from paddlecrew_trainer.engines.base import Share, trainable
from paddlecrew_trainer.errors import TrainerError


class Model(nn.Layer):
    def __init__(self, events):
        super().__init__()
        paddle.seed(1)
        self.first, self.optional, self.shared, self.last = (nn.Linear(3, 3) for _ in range(4))
        self.events, self.repeats = events, 2

    def forward(self, rows, uses_optional):
        hidden = self.first(rows)
        hidden.register_hook(lambda _: self.events.append("backward at the first layer"))
        hidden = self.optional(hidden) if uses_optional else hidden
        for _ in range(self.repeats):
            hidden = recompute(self.shared, hidden, preserve_rng_state=False).tanh()
        return (self.last(hidden) ** 2).sum()


def check(bucket, early_sends):
    """`early_sends` has, for each step and rank, how many buckets have left before the first layer's turn."""
    rank, events, all_reduce = paddle.distributed.get_rank(), [], paddle.distributed.all_reduce
    paddle.distributed.all_reduce = lambda *args, **kwargs: events.append("sent") or all_reduce(*args, **kwargs)
    reduction.NUMBERS_IN_A_BUCKET = bucket
    model, alone = Model(events), Model([])
    weights, reference = trainable(model), trainable(alone)
    summing, random = reduction.Reduction(weights), np.random.default_rng(0)

    def step(*plans):
        """Takes each rank's samples, and whether it uses the optional layer. A sample is three units."""
        events.clear()
        parts = [(paddle.to_tensor(random.random((size, 3), "float32")), uses) for size, uses in plans]
        mine, total = plans[rank][0], sum(size for size, _ in plans)
        summing.sum_gradients(model(*parts[rank]) if mine else None, Share(mine, total, 3 * mine), False)
        (sum(alone(*part) for part in parts if len(part[0])) / (3 * total)).backward()
        for ours, theirs in zip(weights, reference, strict=True):
            np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-6)
            ours.clear_grad()
            theirs.clear_grad()
        assert events.count("sent") == -(-48 // bucket)
        return events.index("backward at the first layer") if mine else None

    plans = [(2, True), (0, True)], [(2, True), (3, False)], [(1, False), (4, True)], [(0, True), (1, True)]
    assert [step(*plan) for plan in plans] == [each[rank] for each in early_sends]
    paddle.distributed.all_reduce = all_reduce
    return model, step


def main():
    paddle.distributed.init_parallel_env()
    model, step = check(12, [(0, None), (3, 0), (2, 3), (None, 3)])
    model.repeats = 3
    with pytest.raises(TrainerError, match="recompute the same layers"):
        step((1, True), (1, True))
    # The optional layer now shares a bucket with the recomputed one.
    _, step = check(36, [(0, None), (1, 0), (0, 1), (None, 1)])
    paddle.distributed.all_reduce = lambda *_, **__: 1 / 0
    with pytest.raises(ZeroDivisionError):
        step((1, True), (1, True))


if __name__ == "__main__":
    main()
