"""How the trainer ranks of a job agree on things. Every rank must make the same calls in the same order."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.arrays import State
from paddlecrew_trainer.engines.serialization import decode, encode
from paddlecrew_trainer.errors import TrainerError

T = TypeVar("T")

NUMBERS_AT_ONCE = 2**18
"""With parameter servers a sum goes through Python lists, which take over ten times the array's memory."""


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    all_reduce: Callable[[NDArray[np.int64]], NDArray[np.int64]]
    """Sums an array over all ranks: the one operation that Paddle offers in both distributed modes."""

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, in order of rank. JSON carries them."""
        return [json.loads(part) for part in self._exchange(json.dumps(value).encode())]

    def gather_objects(self, value: Any) -> list[Any]:
        """As `gather`, for values that hold arrays or records. Only rank 0 gets them."""
        if self.size == 1:
            return [value]
        content, fault = b"", None
        try:
            content = encode(value)
        except TypeError as error:
            fault = str(error)
        if fault := next(filter(None, self.gather(fault)), None):
            raise TrainerError("UnsupportedScore", fault)
        parts = self._exchange(content)
        return self.on_leader(lambda: [decode(part) for part in parts]) or []

    def broadcast(self, content: bytes) -> bytes:
        """Rank 0's content."""
        return self._exchange(content if self.is_leader else b"")[0]

    def stream(self, state: State, source: int = 0) -> Iterator[tuple[str, NDArray[Any]]]:
        """The arrays of that rank's state. A large one travels alone, and small ones together."""
        if self.size == 1:
            yield from state.items()
            return
        names = iter(state)
        while True:
            batch = self.on_leader(lambda: _next_batch(state, names), source) or {}
            layout = self.gather([[name, each.dtype.str, each.shape, each.nbytes] for name, each in batch.items()])[
                source
            ]
            if not layout:
                return
            starts = np.cumsum([0, *(-(-length // 8) for *_, length in layout)])
            numbers, arrays = np.zeros(starts[-1], np.int64), {}
            for (name, dtype, shape, length), start in zip(layout, starts, strict=False):
                arrays[name] = numbers[start:].view(np.uint8)[:length].view(dtype).reshape(shape)
                if batch:
                    arrays[name][...] = batch.pop(name)
            self._sum_in_place(numbers)
            yield from arrays.items()
            del numbers, arrays

    def on_leader(self, work: Callable[[], T], leader: int = 0) -> T | None:
        """Runs `work` on one rank while the others wait. If it raises a TrainerError, all ranks do.

        Gloo aborts a rank that has waited 30 s for a peer, so the work runs in a thread and the ranks keep talking.
        """
        with ThreadPoolExecutor(1) as pool:
            task = pool.submit(work if self.rank == leader else lambda: None)
            while True:
                done, result, failure = bool(wait([task], timeout=1).done), None, None
                try:
                    result = task.result() if done else None
                except TrainerError as error:
                    failure = [error.reason, str(error), error.retry]
                done, failure = self.gather([done, failure])[leader]
                if failure:
                    raise TrainerError(failure[0], failure[1], retry=failure[2])
                if done:
                    return result

    def _exchange(self, content: bytes) -> list[bytes]:
        if self.size == 1:
            return [content]
        lengths = np.zeros(self.size, np.int64)
        lengths[self.rank] = len(content)
        lengths = self.all_reduce(lengths)
        starts = np.cumsum(lengths) - lengths
        # Each rank fills its own stretch of zeros, so the sum holds them all.
        stretches = np.zeros(lengths.sum() // 8 + 1, np.int64)
        stretches.view(np.uint8)[starts[self.rank] :][: len(content)] = np.frombuffer(content, np.uint8)
        self._sum_in_place(stretches)
        joined = stretches.view(np.uint8)
        return [joined[start : start + length].tobytes() for start, length in zip(starts, lengths, strict=True)]

    def _sum_in_place(self, numbers: NDArray[np.int64]) -> None:
        for first in range(0, len(numbers), NUMBERS_AT_ONCE):
            piece = numbers[first : first + NUMBERS_AT_ONCE]
            piece[:] = self.all_reduce(piece)


def _next_batch(state: State, names: Iterator[str]) -> dict[str, NDArray[Any]]:
    batch, size = {}, 0
    for name in names:
        batch[name] = state[name]
        size += batch[name].nbytes
        if size >= 8 * NUMBERS_AT_ONCE:
            break
    return batch
