"""When the ranks stop to compare notes: on the loss, on saving, and on whether one of them was told to stop."""

import time
from collections.abc import Callable

SECONDS_APART = 0.5
# Steps may suddenly become slow, and a stop must still be noticed in time.
MOST_STEPS_APART = 32


class Meetings:
    """A meeting after every step would make trainers on parameter servers march in step."""

    def __init__(self, step: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.last_step = step
        self.next_step = step + 1
        self._last_time = clock()

    def propose_gap(self, step: int) -> int:
        """The steps until the next meeting, going by this rank's recent pace."""
        pace = (step - self.last_step) / max(self._clock() - self._last_time, 1e-9)
        return max(1, min(int(pace * SECONDS_APART), MOST_STEPS_APART))

    def adjourn(self, step: int, gap: int) -> None:
        self.last_step, self.next_step, self._last_time = step, step + gap, self._clock()
