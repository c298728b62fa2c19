"""When to save or to test."""

import contextlib
import time
from collections.abc import Callable, Iterator

MOST_SHARE = 0.1
# Something this quick is never put off, which keeps small runs predictable.
NEGLIGIBLE_SECONDS = 0.25


class Chore:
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
    def doing(self) -> Iterator[None]:
        began = self._clock()
        yield
        self._done_at = self._clock()
        self._cost = self._done_at - began
