"""The one training loop, for every recipe and engine."""

import itertools
import json
import logging
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.arrays import LazyState, State
from paddlecrew_trainer.checkpoint.provenance import Provenance
from paddlecrew_trainer.checkpoint.store import Checkpoint, Checkpoints
from paddlecrew_trainer.checksums import short_hash
from paddlecrew_trainer.data.loaders import Loaders, Request
from paddlecrew_trainer.data.sharding import Sharding, pass_random, step_random
from paddlecrew_trainer.engines.base import Engine, Share, as_state
from paddlecrew_trainer.engines.device_queue import is_busy
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Recipe
from paddlecrew_trainer.reporting.reporter import Position, Reporter
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.training.evaluation import digest_batches, evaluate
from paddlecrew_trainer.training.intervals import PeriodicTask, SyncSchedule
from paddlecrew_trainer.training.precision import in_precision
from paddlecrew_trainer.training.snapshots import Snapshots
from paddlecrew_trainer.training.warm_start import warm_start

log = logging.getLogger(__name__)


class Stopped(Exception):
    """A rank was told to stop, and the work so far is saved."""


@dataclass
class Loop:
    recipe: Recipe
    engine: Engine
    loaders: Loaders
    settings: Settings
    reporter: Reporter
    checkpoints: Checkpoints | None
    """Only rank 0 reads and writes checkpoints, so ranks need not share a folder to resume alike."""
    provenance: Provenance
    stop: threading.Event

    def __post_init__(self) -> None:
        self._group = group = self.engine.group
        self._sharding = Sharding(self.recipe.training_samples, self.settings.batch_size, group.rank, group.size)
        self._at = Position(self._sharding.batches, self.settings.passes)
        self._saving, self._testing = PeriodicTask(self.settings.save_steps), PeriodicTask(self.settings.test_steps)
        self._loss = self._recent_loss = self._seconds_waiting = self._seconds_training = 0.0
        self._recent_units = self._saved_step = 0
        # To read one is to wait for the device, so they are read when the ranks meet.
        self._unread_losses: list[paddle.Tensor] = []
        self._forward = in_precision(self.engine.model, self.settings.precision)
        self._figures: dict[str, float] = {}
        self._snapshots: Snapshots | None = None

    def run(self) -> dict[str, float]:
        """Trains to the last pass, and returns the final figures."""
        self._begin()
        self.reporter.begin(self._at)
        if self._at.is_end:
            self._test()
            return self._figures
        self._syncs = SyncSchedule(self._at.step)
        self.engine.model.train()
        requests, ahead = itertools.tee(self._requests())
        batches = self.loaders.map(request for request, _ in ahead)
        while not self._at.is_end:
            began = time.monotonic()
            batch, (request, paddle_seed) = next(batches), next(requests)
            # A batch that is there before the device has run out of work has cost nothing.
            loaded, is_first = began if is_busy() else time.monotonic(), not self._at.samples
            meets = self._meets_after(replace(self._at, step=self._at.step + 1))
            self._train_step(batch, len(request.indices), paddle_seed, meets)
            if not is_first:
                ended = time.monotonic()
                peers = min(self.engine.seconds_with_peers, ended - loaded)
                self._seconds_waiting += loaded - began
                self._seconds_training += ended - began
                self.reporter.timed(loading=loaded - began, computing=ended - loaded - peers, waiting=peers)
            if meets:
                self._synchronize()
        return self._figures

    def _meets_after(self, at: Position) -> bool:
        is_set = any(each.is_set_for(at.step) for each in (self._saving, self._testing, self.reporter))
        return is_set or at.ends_a_pass or at.step == self._syncs.next_step

    def _begin(self) -> None:
        checkpoint = self._group.on_leader(lambda: self.checkpoints.latest() if self.checkpoints else None)
        self.provenance.data = self._group.gather(self._group.on_leader(self.recipe.data_digest))[0]
        self._group.on_leader(self.provenance.digest_start)
        self._snapshots = self._open_snapshots()
        if position := self._group.gather(checkpoint and [checkpoint.step, checkpoint.loss])[0]:
            self._at.step, self._loss = position
            self._saved_step = self._at.step
            if self._at.step > self._at.steps:
                raise TrainerError(
                    "CheckpointMismatch",
                    f"the checkpoint in {self.settings.output} is from pass {self._at.pass_number}, and only "
                    f"{self.settings.passes} were asked for; raise --passes, or use another output folder",
                )
            self._check_provenance(checkpoint)
        if self._snapshots and (in_memory := self._snapshots.restore(self._saved_step)):
            self._at.step, self._loss = in_memory
            log.info("resumed from step %d of %d, in memory", self._at.step, self._at.steps)
        elif position:
            self.engine.restore(checkpoint)
            log.info("resumed from step %d of %d", self._at.step, self._at.steps)
        elif path := self.settings.start_from:
            warm_start(path, self.recipe, self.settings, self.engine)
            self._at.step = self.settings.start_passes * self._sharding.batches

    def _open_snapshots(self) -> Snapshots | None:
        """With pservers, no trainer holds the whole state."""
        if self.engine.mode != "collective" or not Snapshots.are_offered():
            return None
        # After any change, it is for the checkpoint on the volume to say whether the run may go on.
        facts = [
            self.checkpoints and self.checkpoints.run,
            self.provenance.to_json(),
            self._at.steps,
            self.engine.shapes(),
        ]
        owner = self._group.gather(short_hash(json.dumps(facts).encode()))[0]
        return Snapshots(self.engine, self.settings.output, owner)

    def _check_provenance(self, checkpoint: Checkpoint | None) -> None:
        if self._group.gather(bool(checkpoint and checkpoint.provenance and checkpoint.provenance["data"]))[0]:
            self._digest_data()
        self._group.on_leader(lambda: self.provenance.check_resume(checkpoint, self._at.is_end) if checkpoint else None)

    def _digest_data(self) -> None:
        self.provenance.data = self.provenance.data or digest_batches(self.recipe, self._group, self.loaders, self.stop)
        if self.provenance.data is None:
            raise self._stopped()

    def _requests(self) -> Iterator[tuple[Request, int]]:
        """Every step that is left, with its seed for Paddle."""
        seed, first, batches = self.settings.seed, self._at.step, self._sharding.batches
        for step in range(first, self._at.steps):
            pass_index, batch = divmod(step, batches)
            if step == first or batch == 0:
                order = self.recipe.order(pass_index + 1, pass_random(seed, pass_index + 1))
            random = step_random(seed, step, self._group.rank)
            yield Request(self._sharding.share(order, batch), random), int(random.integers(1, 2**31))

    def _train_step(self, batch: Batch | None, samples: int, paddle_seed: int, may_wait: bool) -> None:
        loss, units = None, 0
        if batch:
            paddle.seed(paddle_seed)
            output = self._forward(*map(paddle.to_tensor, batch.inputs))
            loss = self.recipe.losses(output, *map(paddle.to_tensor, batch.targets)).sum()
            units = samples if batch.units is None else int(batch.units)
            self._unread_losses.append(loss.detach())
        step, batches = self._at.step, self._sharding.batches
        share = Share(samples, self._sharding.global_size(step % batches), units)
        self.engine.update(loss, share, self.settings.learning_rate_at(step, batches), may_wait)
        self._at.step += 1
        self._at.samples += samples
        self._recent_units += units
        if may_wait:
            self._recent_loss, self._unread_losses = sum(map(float, self._unread_losses), 0.0), []

    def _synchronize(self) -> None:
        """Each rank has its own clock and its own signals, so they decide together what happens after this step."""
        at, testing, snapshots = self._at, self._testing, self._snapshots
        test = at.is_end or testing.is_set_for(at.step) or (at.ends_a_pass and testing.is_affordable)
        mine = [self._recent_loss, self._recent_units, self._seconds_waiting / (self._seconds_training or math.nan)]
        wishes = [self._is_time_to_save(), test, self.stop.is_set(), self._syncs.propose_gap(at.step)]
        notes = self._group.gather([*mine, *wishes, snapshots and snapshots.times])
        losses, units, waits, saves, tests, stops, gaps, times = zip(*notes, strict=True)
        self._loss = sum(losses) / max(sum(units), 1)
        self._recent_units = 0
        if not math.isfinite(self._loss):
            self._wait_for_write()
            raise self._diverged(f"the loss became {self._loss}")
        rate = self.settings.learning_rate_at(at.step - 1, self._sharding.batches)
        self.reporter.trained(at, {"loss": self._loss, "data_wait": max(waits)}, rate)
        if any(stops):
            raise self._stopped()
        # Rank 0 does the saving, so its times are the ones that count.
        if saves[0]:
            if at.is_end and not self.engine.cannot_save:
                self._digest_data()
            self._save(may_go_on=not at.is_end)
        elif snapshots and not self.settings.save_steps:
            snapshots.meet(at.step, self._loss, list(times))
        if snapshots and at.is_end:
            snapshots.remove()
        if tests[0]:
            self._test()
        self._syncs.advance(at.step, min(gaps))

    def _is_time_to_save(self) -> bool:
        at, saving, snapshots = self._at, self._saving, self._snapshots
        # A save begins by raising the error of the one before.
        if at.is_end or saving.is_set_for(at.step) or (snapshots and snapshots.write_has_failed):
            return True
        is_due = (at.ends_a_pass and saving.is_affordable) or saving.seconds_since >= self.settings.save_seconds
        return is_due and not (snapshots and snapshots.is_writing)

    def _save(self, may_go_on: bool = False) -> None:
        """If the training may go on, it does so while the checkpoint is written from a snapshot."""
        step, loss, origin = self._at.step, self._loss, self.provenance.to_json()
        began = time.monotonic()

        def add_files(folder: Path) -> None:
            self.recipe.save_files(folder)
            self.engine.save_remote_state(folder)

        def write(state: State) -> None:
            checked = LazyState(state, lambda name: self._finite(state[name]))
            with self._saving.running():
                if self.checkpoints:
                    self.checkpoints.save(step, loss, checked, add_files, origin)
                else:
                    for name in state:
                        self._finite(state[name])

        if not (may_go_on and self._snapshots and self._snapshots.write_in_background(step, loss, write)):
            self._wait_for_write()
            self.engine.synchronize()
            state = as_state(self.engine.tensors())
            self._group.on_leader(lambda: write(state))
        self._saved_step = step
        self.reporter.saved(time.monotonic() - began)

    def _wait_for_write(self) -> None:
        if self._snapshots:
            self._snapshots.wait_for_write()

    def _finite(self, array: NDArray[Any]) -> NDArray[Any]:
        """The loss is taken before the update, so it says nothing of the last one."""
        if not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
            raise self._diverged("the weights are no longer finite")
        return array

    def _test(self) -> None:
        with self._testing.running():
            if self._saved_step != self._at.step:
                self.engine.synchronize()
            metrics = evaluate(self.recipe, self.engine, self.loaders, self.settings.batch_size, self.stop)
        if metrics is None:
            raise self._stopped()
        self._figures = {"loss": self._loss} | metrics
        self.reporter.tested(self._at, self._loss, metrics)

    def _stopped(self) -> Stopped:
        if self._saved_step != self._at.step:
            self._save()
        self._wait_for_write()
        outcome = "which could not be saved" if self.engine.cannot_save else "which is saved"
        return Stopped(f"stopped by a signal at step {self._at.step}, {outcome}")

    def _diverged(self, what: str) -> TrainerError:
        return TrainerError(
            "LossNotFinite",
            f"{what} by step {self._at.step}; lower --learning-rate (now {self.settings.learning_rate:g}), "
            "or check the data",
        )
