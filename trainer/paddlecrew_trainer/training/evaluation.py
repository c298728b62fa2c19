"""Passes over the data that the ranks share: the test on the held-out samples, and a digest of the others."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import paddle

from paddlecrew_trainer.checksums import digest_of
from paddlecrew_trainer.data.loaders import Loaders, Request
from paddlecrew_trainer.data.sharding import Sharding
from paddlecrew_trainer.engines.base import Engine
from paddlecrew_trainer.engines.process_group import ProcessGroup
from paddlecrew_trainer.recipe import Batch, Recipe
from paddlecrew_trainer.training.intervals import SyncSchedule

T = TypeVar("T")

_SAMPLES_IN_A_PIECE = 8


def evaluate(
    recipe: Recipe, engine: Engine, loaders: Loaders, batch_size: int, stop: threading.Event
) -> dict[str, float] | None:
    """The recipe's metrics, or None if a rank was told to stop. All ranks must hold the same model."""

    def score(batch: Batch) -> object:
        with paddle.no_grad():
            return recipe.score(engine.model(*map(paddle.to_tensor, batch.inputs)), batch)

    group = engine.group
    sharding = Sharding(recipe.held_out_samples, batch_size, group.rank, group.size)
    order = np.arange(sharding.samples)
    requests = (Request(sharding.share(order, number)) for number in range(sharding.batches))
    engine.model.eval()
    if (mine := _map_batches(group, loaders.map(requests), score, stop)) is None:
        return None
    engine.model.train()
    scores = [score for part in group.gather_objects(mine) for score in part]
    metrics = group.on_leader(lambda: {name: float(value) for name, value in recipe.metrics(scores).items()})
    return dict(group.gather(metrics)[0])


def digest_batches(recipe: Recipe, group: ProcessGroup, loaders: Loaders, stop: threading.Event) -> str | None:
    """The same for any number of ranks, since they take whole pieces in turn. None if a rank was told to stop."""
    samples, size = recipe.training_samples, _SAMPLES_IN_A_PIECE
    starts = (turn + group.rank * size for turn in range(0, samples, group.size * size))
    requests = (Request(np.arange(at, min(at + size, samples)), np.random.default_rng(at)) for at in starts)
    mine = _map_batches(group, loaders.map(requests), lambda batch: digest_of([*batch.inputs, *batch.targets]), stop)
    return None if mine is None else f"{sum(group.gather(sum(int(each, 16) for each in mine))) % 2**64:016x}"


def _map_batches(
    group: ProcessGroup, batches: Iterable[Batch | None], work: Callable[[Batch], T], stop: threading.Event
) -> list[T] | None:
    results, syncs = [], SyncSchedule(0)
    for number, batch in enumerate(batches, 1):
        if batch:
            results.append(work(batch))
        # Without these a fast rank could wait for a slow one longer than gloo allows.
        if number == syncs.next_step:
            stops, gaps = zip(*group.gather([stop.is_set(), syncs.propose_gap(number)]), strict=True)
            if any(stops):
                return None
            syncs.advance(number, min(gaps))
    return results
