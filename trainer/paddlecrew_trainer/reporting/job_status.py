"""The JSON lines from which the operator fills a job's status."""

import json
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError

SECONDS_BETWEEN_LINES = 0.25

log = logging.getLogger(__name__)


def added(totals: Mapping[str, float], more: Mapping[str, float]) -> dict[str, float]:
    return {**totals, **{name: totals.get(name, 0) + value for name, value in more.items()}}


class Progress:
    def __init__(self, file: Path | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._file = file
        self._clock = clock
        self._written_at = -math.inf
        self._unwritten: dict[str, float] = {}
        self._spent: dict[str, float] = {}

    def add_spent(self, spent: Mapping[str, float]) -> None:
        """Where the time of some steps went. It goes with the next line."""
        self._spent = added(self._spent, spent)

    def report(self, figures: Mapping[str, float]) -> None:
        """Figures that come too soon after the last line are kept for the next, so no metric is lost."""
        self._unwritten.update({name: value for name, value in figures.items() if math.isfinite(value)})
        if self._clock() - self._written_at >= SECONDS_BETWEEN_LINES:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            self._append(self._unwritten | ({"spent": self._spent} if self._spent else {}))
            self._unwritten, self._spent = {}, {}
            self._written_at = self._clock()

    def report_save(self, seconds: float) -> None:
        self._append({"save": {"seconds": seconds}})

    def report_error(self, error: TrainerError) -> None:
        self._append({"error": {"reason": error.reason, "message": str(error), "retry": error.retry}})

    def _append(self, record: Mapping[str, object]) -> None:
        if self._file is None:
            return
        try:
            with self._file.open("a") as stream:
                stream.write(json.dumps(record) + "\n")
        except OSError as error:
            # A stale status is no reason to end the training.
            log.warning("cannot report progress to %s: %s", self._file, error.strerror)
