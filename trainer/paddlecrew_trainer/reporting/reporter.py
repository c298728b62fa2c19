"""Where a run stands, and telling that to the log, the job's status and TensorBoard."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from paddlecrew_trainer.reporting.job_status import Progress, added
from paddlecrew_trainer.reporting.tensorboard import EventWriter

SECONDS_BETWEEN_LOG_LINES = 10


SECONDS_TO_WAIT = 1


log = logging.getLogger(__name__)


@dataclass
class Position:
    steps_in_a_pass: int
    passes: int
    step: int = 0
    """The steps that are done."""
    samples: int = 0
    """Those of this rank, since this process began."""

    @property
    def steps(self) -> int:
        return self.steps_in_a_pass * self.passes

    @property
    def pass_number(self) -> int:
        return math.ceil(self.step / self.steps_in_a_pass)

    @property
    def ends_a_pass(self) -> bool:
        return self.step % self.steps_in_a_pass == 0

    @property
    def is_end(self) -> bool:
        return self.step == self.steps


class Reporter:
    def __init__(self, progress: Progress, events: EventWriter | None, log_steps: int | None) -> None:
        self._events = events
        self._progress = progress
        self._log_steps = log_steps
        self._logged_at = -math.inf
        self._spent: dict[str, float] = {}
        # The curves are on the volume, and so is the end of the log's pipe.
        self._background = BackgroundWriter()

    def begin(self, at: Position) -> None:
        if self._events:
            self._events.begin_after(at.step)

    def close(self) -> None:
        self._background.close()
        self._progress.flush()
        if self._events:
            self._events.flush()

    def is_set_for(self, step: int) -> bool:
        return self._log_steps is not None and step % self._log_steps == 0

    def timed(self, **seconds: float) -> None:
        """The parts of one step."""
        self._spent = added(self._spent, {"steps": 1, **seconds})

    def trained(self, at: Position, figures: Mapping[str, float], learning_rate: float) -> None:
        spent, self._spent = self._spent, {}
        self._background.add(partial(self._progress.add_spent, spent))
        self._background.add(partial(self._write_training, replace(at), figures, learning_rate))

    def tested(self, at: Position, loss: float, metrics: Mapping[str, float]) -> None:
        self._background.add(partial(self._write_test, replace(at), loss, metrics))

    def saved(self, seconds: float) -> None:
        """For so long the training was held up."""
        self._background.add(partial(self._progress.report_save, seconds))

    def _write_training(self, at: Position, figures: Mapping[str, float], learning_rate: float) -> None:
        self._report(at, figures)
        figures = {**figures, "learning_rate": learning_rate}
        if self._events:
            self._events.add(at.step, "training", figures)
        is_time = self._log_steps is None and time.monotonic() - self._logged_at > SECONDS_BETWEEN_LOG_LINES
        if is_time or self.is_set_for(at.step):
            self._log(at, figures)

    def _write_test(self, at: Position, loss: float, metrics: Mapping[str, float]) -> None:
        self._report(at, {"loss": loss, **metrics})
        self._log(at, {"loss": loss, **metrics})
        if self._events:
            self._events.add(at.step, "held_out", metrics)

    def _report(self, at: Position, figures: Mapping[str, float]) -> None:
        where = {"step": at.step, "steps": at.steps, "pass": at.pass_number, "passes": at.passes}
        self._progress.report({**where, "samples": at.samples, **figures})

    def _log(self, at: Position, figures: Mapping[str, float]) -> None:
        text = ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if not math.isnan(value))
        log.info("pass %d/%d, step %d/%d: %s", at.pass_number, at.passes, at.step, at.steps, text)
        self._logged_at = time.monotonic()


class BackgroundWriter:
    """Does them in order. While they are quick each is done when `add` returns, so a kill loses none."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(1)
        self._writes: deque[Future[None]] = deque()

    def add(self, write: Callable[[], None]) -> None:
        """Raises what an earlier write has raised."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
        self._writes.append(self._writer.submit(write))
        if len(self._writes) == 1:
            wait(self._writes, SECONDS_TO_WAIT)

    def close(self) -> None:
        """Waits for all, so no peer may be waiting for this rank."""
        self._writer.shutdown()
        while self._writes:
            self._writes.popleft().result()
