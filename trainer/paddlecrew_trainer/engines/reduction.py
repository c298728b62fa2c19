"""Sums the ranks' gradients in buckets, each as soon as the backward pass has filled it.

paddle.DataParallel does so too, but only if every rank runs a backward pass, which one with an empty share does not.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import paddle

from paddlecrew_trainer.engines.base import Share, flatten, unflatten
from paddlecrew_trainer.errors import TrainerError

# 25 MB, as in Paddle's and PyTorch's own data parallelism.
NUMBERS_IN_A_BUCKET = 25 * 2**18


class Reduction:
    def __init__(self, weights: list[paddle.Tensor]) -> None:
        self._buckets = _buckets(weights)
        self._sent: list[tuple[paddle.Tensor, Any]] = []
        # How many gradients each bucket's weights get. Recomputation can give one several, so the first pass shows it.
        self._arrived: Counter[int] = Counter()
        self._expected: list[int] = []
        self._seconds = 0.0
        # Nothing is left to overlap with the last.
        for number, bucket in enumerate(self._buckets[:-1]):
            for weight in bucket:
                weight._register_backward_hook(partial(self._arrive, number))

    def sum_gradients(self, loss: paddle.Tensor | None, share: Share, is_timed: bool) -> float:
        """Leaves the global batch's gradient in each weight. Returns the seconds with peers, which need `is_timed`."""
        if loss is not None:
            # The ranks' gradients then add up to that of the global batch, however unequal their shares.
            (loss / share.of_samples).backward()
            self._check_arrivals()
        units = paddle.full([1], share.units, "float32")
        if is_timed:
            # A GPU works through a queue, and only reading a number waits for it.
            float(units)
        while len(self._sent) < len(self._buckets) - 1:
            self._send()
        self._send(units)
        with self._timing():
            for _, task in self._sent:
                task.wait()
            all_units = self._sent[-1][0][-1:]
            if is_timed:
                float(all_units)
        factor = paddle.full([1], share.of_samples, "float32") / all_units.clip(min=1)
        for bucket, (flat, _) in zip(self._buckets, self._sent, strict=True):
            unflatten(flat.multiply_(factor), _gradients(bucket) + [units] * (bucket is self._buckets[-1]))
        seconds, self._seconds, self._sent, self._arrived = self._seconds, 0.0, [], Counter()
        return seconds

    def _arrive(self, number: int) -> None:
        """Every rank must send the buckets in the same order, whichever it fills first."""
        self._arrived[number] += 1
        while (due := len(self._sent)) < len(self._expected) and self._arrived[due] >= self._expected[due]:
            self._send()

    def _check_arrivals(self) -> None:
        if any(self._arrived[number] > self._expected[number] for number in range(len(self._sent))):
            raise TrainerError(
                "UnsupportedSetting",
                "a weight got a gradient after its others had gone to the other ranks; "
                "recompute the same layers in every step, or train on one rank",
            )
        if not self._expected:
            self._expected = [max(len(each), self._arrived[at]) for at, each in enumerate(self._buckets[:-1])]

    def _send(self, *more: paddle.Tensor) -> None:
        with paddle.no_grad():
            flat = flatten([*_gradients(self._buckets[len(self._sent)]), *more])
        # NCCL returns at once, and gloo when the sum is there.
        with self._timing():
            self._sent.append((flat, paddle.distributed.all_reduce(flat, sync_op=False)))

    @contextmanager
    def _timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._seconds += time.monotonic() - began


def _buckets(weights: list[paddle.Tensor]) -> list[list[paddle.Tensor]]:
    """The backward pass begins with the last layers."""
    buckets: list[list[paddle.Tensor]] = []
    room = 0
    for weight in reversed(weights):
        if room <= 0:
            buckets.append([])
            room = NUMBERS_IN_A_BUCKET
        buckets[-1].append(weight)
        room -= int(weight.size)
    return buckets


def _gradients(weights: list[paddle.Tensor]) -> list[paddle.Tensor]:
    return [weight.grad for weight in weights]
