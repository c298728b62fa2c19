"""How often to save and to test, and how often the ranks synchronize to decide that together."""

import contextlib
import time
from collections.abc import Callable, Iterator

MOST_SHARE = 0.1
# Something this quick is never put off, which keeps small runs predictable.
NEGLIGIBLE_SECONDS = 0.25


SECONDS_APART = 0.5
# Steps may suddenly become slow, and a stop must still be noticed in time.
MOST_STEPS_APART = 32


class PeriodicTask:
    """Done every so many steps if the user says so, and after a pass unless it would crowd out the training."""

    def __init__(self, every: int | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._every = every
        self._clock = clock
        self._done_at = clock()
        self._cost = 0.0

    def is_set_for(self, step: int) -> bool:
        return self._every is not None and step % self._every == 0

    @property
    def seconds_since(self) -> float:
        return self._clock() - self._done_at

    @property
    def is_affordable(self) -> bool:
        return self._cost <= max(NEGLIGIBLE_SECONDS, MOST_SHARE * (self.seconds_since + self._cost))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        began = self._clock()
        yield
        self._done_at = self._clock()
        self._cost = self._done_at - began


class SyncSchedule:
    """Synchronizing after every step would make trainers on parameter servers march in step."""

    def __init__(self, step: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.last_step = step
        self.next_step = step + 1
        self._last_time = clock()

    def propose_gap(self, step: int) -> int:
        """The steps until the next synchronization, going by this rank's recent pace."""
        pace = (step - self.last_step) / max(self._clock() - self._last_time, 1e-9)
        return max(1, min(int(pace * SECONDS_APART), MOST_STEPS_APART))

    def advance(self, step: int, gap: int) -> None:
        self.last_step, self.next_step, self._last_time = step, step + gap, self._clock()
