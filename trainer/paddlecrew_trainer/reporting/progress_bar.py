"""How far a long command is: one line that is rewritten on a terminal, and a line now and then in a log."""

import sys
import time


class ProgressBar:
    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._terminal = sys.stderr.isatty()
        self._started = self._shown = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self._done += count
        now, finished = time.monotonic(), self._done >= self._total
        if finished or now - self._shown >= (0.2 if self._terminal else 5):
            left = (now - self._started) * (self._total / self._done - 1)
            state = f"done in {now - self._started:.1f} s" if finished else f"about {left:.0f} s left"
            line = f"{self._done:,} of {self._total:,} {self._unit}, {state}"
            if self._terminal:
                line += "\x1b[K"
            print(line, end="\r" if self._terminal and not finished else "\n", file=sys.stderr, flush=True)
            self._shown = now
