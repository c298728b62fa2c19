"""Prepares the next batches in other processes. A batch follows from its request alone, so this changes no result."""

import contextlib
import itertools
import multiprocessing
import signal
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Indices, Recipe

AHEAD = 3
"""Batches that each process may have ready."""


class Request(NamedTuple):
    indices: Indices
    random: np.random.Generator | None = None
    """None for held-out samples."""


class Loaders:
    def __init__(self, recipe: Recipe, count: int) -> None:
        """Forks, so it must come before this process opens connections or locks that should end with it."""
        self._recipe = recipe
        self._loaders = [_Loader(recipe) for _ in range(count)]

    def batches(self, requests: Iterable[Request]) -> Iterator[Batch | None]:
        """In order, with None for a request of no samples."""
        if not self._loaders:
            yield from (_load(self._recipe, request) for request in requests)
            return
        waiting: deque[Future[Batch | None]] = deque()
        for loader, request in zip(itertools.cycle(self._loaders), requests):
            waiting.append(loader.submit(request))
            if len(waiting) > AHEAD * len(self._loaders):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def close(self) -> None:
        for loader in self._loaders:
            loader.close()


class _Loader:
    def __init__(self, recipe: Recipe) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(recipe, theirs))
        self._process.start()
        theirs.close()
        self._courier = ThreadPoolExecutor(1)

    def submit(self, request: Request) -> Future[Batch | None]:
        return self._courier.submit(self._fetch, request)

    def close(self) -> None:
        self._process.kill()
        self._courier.shutdown(cancel_futures=True)
        self._process.join()
        self._pipe.close()

    def _fetch(self, request: Request) -> Batch | None:
        try:
            self._pipe.send(request)
            answer: Batch | Exception | None = self._pipe.recv()
        except (EOFError, OSError):
            raise TrainerError(
                "LoaderDied",
                "a process that prepares batches died, perhaps for want of memory; lower --loaders or raise memory",
                retry=True,
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _serve(self, recipe: Recipe, pipe: Connection) -> None:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
        # A signal to the rank's process group must leave it the batches it needs until it has saved.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        self._pipe.close()
        with contextlib.suppress(EOFError, ConnectionError):  # The rank has gone.
            while True:
                request = pipe.recv()
                answer: Batch | Exception | None
                try:
                    answer = _load(recipe, request)
                except Exception as error:
                    error.add_note(traceback.format_exc())
                    answer = error
                pipe.send(answer)


def _load(recipe: Recipe, request: Request) -> Batch | None:
    if not len(request.indices):
        return None
    if request.random is None:
        return recipe.held_out_batch(request.indices)
    return recipe.training_batch(request.indices, request.random)
