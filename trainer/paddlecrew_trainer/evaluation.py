"""A test on the held-out samples, which the ranks share."""

import threading

import numpy as np
import paddle

from paddlecrew_trainer.engines.base import Engine
from paddlecrew_trainer.loaders import Loaders, Request
from paddlecrew_trainer.meetings import Meetings
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.sharding import Sharding


def evaluate(
    recipe: Recipe, engine: Engine, loaders: Loaders, batch_size: int, stop: threading.Event
) -> dict[str, float] | None:
    """The recipe's metrics, or None if a rank was told to stop. All ranks must hold the same model."""
    team = engine.team
    sharding = Sharding(recipe.held_out_samples, batch_size, team.rank, team.size)
    order = np.arange(sharding.samples)
    requests = (Request(sharding.share(order, number)) for number in range(sharding.batches))
    scores = []
    engine.model.eval()
    meetings = Meetings(0)
    for number, batch in enumerate(loaders.batches(requests), 1):
        if batch:
            with paddle.no_grad():
                scores.append(recipe.score(engine.model(*map(paddle.to_tensor, batch.inputs)), batch))
        # Without these a fast rank could wait for a slow one longer than gloo allows.
        if number == meetings.next_step:
            stops, gaps = zip(*team.gather([stop.is_set(), meetings.propose_gap(number)]), strict=True)
            if any(stops):
                return None
            meetings.adjourn(number, min(gaps))
    engine.model.train()
    scores = [score for part in team.gather_objects(scores) for score in part]
    metrics = team.on_leader(lambda: {name: float(value) for name, value in recipe.metrics(scores).items()})
    return dict(team.gather(metrics)[0])
