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
from paddlecrew_trainer.engines.device_queue import wait_for_device
from paddlecrew_trainer.errors import TrainerError

# 25 MB, as in Paddle's and PyTorch's own data parallelism.
NUMBERS_IN_A_BUCKET = 25 * 2**18


class Reduction:
    def __init__(self, weights: list[paddle.Tensor]) -> None:
        self._buckets = _buckets(weights)
        self._sent: list[tuple[paddle.Tensor, Any]] = []
        # How many gradients each weight gets. Recomputation can give one several, so the first pass shows it.
        self._arrived: Counter[str] = Counter()
        self._expected: dict[str, int] = {}
        # For each bucket, how many gradients it still lacks.
        self._lacking: list[int] = []
        self._failure: BaseException | None = None
        self._seconds = 0.0
        # Nothing is left to overlap with the last.
        for number, bucket in enumerate(self._buckets[:-1]):
            for weight in bucket:
                weight._register_backward_hook(partial(self._arrive, number, weight.name))

    def sum_gradients(self, loss: paddle.Tensor | None, share: Share, is_timed: bool) -> float:
        """Leaves the global batch's gradient in each weight. Returns the seconds with peers, which need `is_timed`."""
        if loss is not None:
            # The ranks' gradients then add up to that of the global batch, however unequal their shares.
            self._backward(loss / share.of_samples)
        units = paddle.full([1], share.units, "float32")
        if is_timed:
            wait_for_device()
        while len(self._sent) < len(self._buckets) - 1:
            self._send()
        self._send(units)
        with self._timing():
            for _, task in self._sent:
                task.wait()
            if is_timed:
                wait_for_device()
        all_units = self._sent[-1][0][-1:]
        factor = paddle.full([1], share.of_samples, "float32") / all_units.clip(min=1)
        # It is 1 where units are samples, which spares a CPU a pass over the gradients.
        is_one = is_timed and float(factor) == 1
        for bucket, (flat, _) in zip(self._buckets, self._sent, strict=True):
            parts = _gradients(bucket) + [units] * (bucket is self._buckets[-1])
            unflatten(flat if is_one else flat.multiply_(factor), parts)
        seconds, self._seconds, self._sent = self._seconds, 0.0, []
        return seconds

    def _backward(self, loss: paddle.Tensor) -> None:
        self._arrived.clear()
        early = self._buckets[:-1] if self._expected else []
        self._lacking = [sum(self._expected.get(weight.name, 1) for weight in bucket) for bucket in early]
        loss.backward()
        if self._failure:
            raise self._failure
        self._expected = self._expected or dict(self._arrived)

    def _arrive(self, number: int, name: str) -> None:
        """Paddle goes on after a hook has raised, and then reports an error of its own."""
        self._arrived[name] += 1
        try:
            if self._lacking and not self._failure:
                self._send_what_is_whole(number, name)
        except BaseException as error:
            self._failure = error

    def _send_what_is_whole(self, number: int, name: str) -> None:
        if number < len(self._sent):
            raise TrainerError(
                "UnsupportedSetting",
                f"the weight {name} got a gradient after its others had gone to the other ranks; "
                "recompute the same layers in every step, or train on one rank",
            )
        self._lacking[number] -= self._arrived[name] <= self._expected.get(name, 1)
        # Every rank must send the buckets in the same order, whichever it fills first.
        while len(self._sent) < len(self._lacking) and not self._lacking[len(self._sent)]:
            self._send()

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
