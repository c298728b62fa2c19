"""Joins paddlecrew_state to the agent, which asks for a last save without a signal, and shows where a rank resumed."""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import Any, Callable

from .. import exit_hooks
from ..channel import CAN_SAVE, SAVE_FIRST, STOP
from ..checkpoints.earlier_saves import earlier
from ..checkpoints.journal import Journal, named_sources
from ..checkpoints.save_time import timed_save
from ..patching import counters, guarded, job, own_modules, warn
from .stack_sampler import in_pauses
from .steps import steps


class Agent:
    """It takes the place of paddlecrew_state's Launcher."""

    def begin(self, step: int, folder: str, on_stop: Callable[[], object]) -> None:
        # The runs that have kept a state in this folder describe their programs under it.
        prefix = f"{os.path.basename(folder)}@{job.lineage}@"
        if step:
            guarded(earlier.resumed_from_state)(folder, step, prefix)
        if job.rank == "trainer-0":
            steps.after_next.append(lambda: _describe_program(prefix + job.run))
        counters.values[CAN_SAVE] = 1
        self._on_stop: Callable[[], object] | None = on_stop
        in_pauses.append(self._tell_of_stop)

    def _tell_of_stop(self) -> None:
        if self.wants_stop and self._on_stop:
            self._on_stop()
            self._on_stop = None

    @property
    def wants_stop(self) -> bool:
        return counters.values[STOP] == SAVE_FIRST and bool(counters.values[CAN_SAVE])

    def stop(self) -> None:
        """The agent now sends SIGTERM. A program with a handler of its own must run on to act on it."""
        self.end()
        while not callable(signal.getsignal(signal.SIGTERM)):
            time.sleep(1)

    def end(self) -> None:
        counters.values[CAN_SAVE], self._on_stop = 0, None

    @property
    def is_failing(self) -> bool:
        return exit_hooks.is_failing()

    def warn(self, reason: str, message: str) -> None:
        warn(reason, message)


def _describe_program(id: str) -> None:
    journal = Journal(job.output_dir, job.rank)
    journal.describe_program(id, job, own_modules() + named_sources(sys.argv))
    # `run --retry` goes on with the lineage of the last save.
    journal.append("save", id, lineage=job.lineage)


def attach(module: Any) -> None:
    module.Launcher = Agent


def attach_saver(module: Any) -> None:
    module.Saver.save = timed_save()(module.Saver.save)
