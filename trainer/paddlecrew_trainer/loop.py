"""The one training loop, for every recipe and engine."""

import logging
import math
import threading
import time
from dataclasses import dataclass

import numpy as np
import paddle

from paddlecrew_trainer.checkpoints import Checkpoints
from paddlecrew_trainer.engines.base import Engine
from paddlecrew_trainer.engines.convolution import batched_convolutions
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.meetings import Meetings
from paddlecrew_trainer.progress import Progress
from paddlecrew_trainer.recipe import Indices, Recipe
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.sharding import Sharding, pass_random, step_random

SECONDS_BETWEEN_LOG_LINES = 10

log = logging.getLogger(__name__)


class Stopped(Exception):
    """A rank was told to stop, and the work so far is saved."""


@dataclass
class Loop:
    recipe: Recipe
    engine: Engine
    settings: Settings
    progress: Progress
    checkpoints: Checkpoints | None
    """Only rank 0 reads and writes checkpoints, so ranks need not share a folder to resume alike."""
    stop: threading.Event

    def __post_init__(self) -> None:
        self._team = self.engine.team
        self._sharding = self._shard(self.recipe.training_samples)
        self._steps = self._sharding.batches * self.settings.passes
        self._step = self._samples = self._recent_samples = 0
        self._loss = self._recent_loss = 0.0
        self._saved_at = self._logged_at = time.monotonic()

    def run(self) -> dict[str, float]:
        """Trains to the last pass, and returns the final figures."""
        self._resume()
        if self._step == self._steps:
            return self._evaluate()
        self._meetings = Meetings(self._step)
        for pass_index in range(self._step // self._sharding.batches, self.settings.passes):
            with batched_convolutions(self.engine.model):
                self._train_pass(pass_index + 1)
            figures = self._evaluate()
        return figures

    def _resume(self) -> None:
        checkpoint = self._team.on_leader(lambda: self.checkpoints.latest() if self.checkpoints else None)
        position = self._team.gather(checkpoint and [checkpoint.step, checkpoint.loss])[0]
        if position is None:
            return
        self._step, self._loss = position
        if self._step > self._steps:
            raise TrainerError(
                "CheckpointMismatch",
                f"the checkpoint in {self.settings.output} is from pass {self._pass}, and only "
                f"{self.settings.passes} were asked for; raise --passes, or use another output folder",
            )
        self.engine.restore(checkpoint)
        log.info("resumed from step %d of %d", self._step, self._steps)

    def _train_pass(self, pass_number: int) -> None:
        order = self.recipe.order(pass_number, pass_random(self.settings.seed, pass_number))
        self.engine.model.train()
        for batch in range(self._step % self._sharding.batches, self._sharding.batches):
            self._train_step(self._sharding.share(order, batch), self._sharding.global_size(batch))
            every = self.settings.save_steps
            must_save = batch + 1 == self._sharding.batches or (every is not None and self._step % every == 0)
            if must_save or self._step == self._meetings.next_step:
                self._meet(must_save)

    def _train_step(self, indices: Indices, global_size: int) -> None:
        if len(indices):
            random = step_random(self.settings.seed, self._step, self._team.rank)
            paddle.seed(int(random.integers(1, 2**31)))
            batch = self.recipe.training_batch(indices, random)
            output = self.engine.model(*map(paddle.to_tensor, batch.inputs))
            loss = self.recipe.losses(output, *map(paddle.to_tensor, batch.targets)).sum()
            # The ranks' gradients then add up to that of the global batch, however unequal their shares.
            (loss / global_size).backward()
            self._recent_loss += float(loss)
        self.engine.update(len(indices) / global_size, self.settings.learning_rate_after(self._step / self._steps))
        self._step += 1
        self._samples += len(indices)
        self._recent_samples += len(indices)

    def _meet(self, must_save: bool) -> None:
        overdue = time.monotonic() - self._saved_at >= self.settings.save_seconds
        gap = self._meetings.propose_gap(self._step)
        notes = self._team.gather([self._recent_loss, self._recent_samples, self.stop.is_set(), overdue, gap])
        losses, samples, stops, overdues, gaps = zip(*notes, strict=True)
        self._loss = sum(losses) / sum(samples)
        self._recent_loss, self._recent_samples = 0.0, 0
        if not math.isfinite(self._loss):
            raise self._diverged(f"the loss became {self._loss}")
        self.progress.report(self._position() | {"loss": self._loss})
        if self._samples == samples[self._team.rank] or time.monotonic() - self._logged_at > SECONDS_BETWEEN_LOG_LINES:
            self._log({"loss": self._loss})
        if must_save or any(stops) or any(overdues):
            self._save()
        if any(stops):
            raise self._stopped()
        self._meetings.adjourn(self._step, min(gaps))

    def _save(self) -> None:
        self.engine.settle()
        state = self.engine.state() if self._team.leads else {}

        def write() -> None:
            # The loss is taken before the update, so it says nothing of the last one.
            if not all(np.isfinite(array).all() for array in state.values()):
                raise self._diverged("the weights are no longer finite")
            if self.checkpoints:
                self.checkpoints.save(self._step, self._loss, state, self.engine.save_remote_state)

        self._team.on_leader(write)
        self._saved_at = time.monotonic()

    def _evaluate(self) -> dict[str, float]:
        """Follows a save or a resume, so all ranks hold the same model and a stop loses nothing."""
        sharding = self._shard(self.recipe.held_out_samples)
        order = np.arange(sharding.samples)
        scores = []
        self.engine.model.eval()
        meetings = Meetings(0)
        for number in range(1, sharding.batches + 1):
            if len(indices := sharding.share(order, number - 1)):
                batch = self.recipe.held_out_batch(indices)
                with paddle.no_grad():
                    scores.append(self.recipe.score(self.engine.model(*map(paddle.to_tensor, batch.inputs)), batch))
            # Without these a fast rank could wait for a slow one longer than gloo allows.
            if number == meetings.next_step:
                stops, gaps = zip(*self._team.gather([self.stop.is_set(), meetings.propose_gap(number)]), strict=True)
                if any(stops):
                    raise self._stopped()
                meetings.adjourn(number, min(gaps))
        metrics = self.recipe.metrics([score for part in self._team.gather(scores) for score in part])
        figures = {"loss": self._loss} | {name: float(value) for name, value in metrics.items()}
        self.progress.report(self._position() | figures)
        self._log(figures)
        return figures

    @property
    def _pass(self) -> int:
        return math.ceil(self._step / self._sharding.batches)

    def _position(self) -> dict[str, float]:
        return {
            "step": self._step,
            "steps": self._steps,
            "pass": self._pass,
            "passes": self.settings.passes,
            "samples": self._samples,
        }

    def _shard(self, samples: int) -> Sharding:
        return Sharding(samples, self.settings.batch_size, self._team.rank, self._team.size)

    def _log(self, figures: dict[str, float]) -> None:
        text = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        log.info("pass %d/%d, step %d/%d: %s", self._pass, self.settings.passes, self._step, self._steps, text)
        self._logged_at = time.monotonic()

    def _stopped(self) -> Stopped:
        outcome = "which could not be saved" if self.engine.cannot_save else "which is saved"
        return Stopped(f"stopped by a signal at step {self._step}, {outcome}")

    def _diverged(self, what: str) -> TrainerError:
        return TrainerError(
            "LossNotFinite",
            f"{what} by step {self._step}; lower --learning-rate (now {self.settings.learning_rate:g}), "
            "or check the data",
        )
