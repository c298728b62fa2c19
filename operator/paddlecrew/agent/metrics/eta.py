"""Estimates the time that a rank still needs."""

from __future__ import annotations


class Eta:
    def __init__(self, passes: int | None) -> None:
        self._passes = passes
        # When a share of the work was first seen to be done: the first share, and the latest.
        self._first: tuple[float, float] | None = None
        self._latest = (0.0, 0.0)
        self._by_passes = False

    def seconds_left(
        self, counters: dict[str, int], now: float, share: float | None = None, printed: float | None = None
    ) -> float | None:
        """At the mean pace of this attempt, which so includes its tests and saves.

        `share` is what the program's lines say is done, and `printed` its own estimate.
        """
        passes, by_passes = counters.get("passes") or self._passes, False
        if counters.get("steps") and "step" in counters:
            share = counters["step"] / counters["steps"]
        elif share is None and printed is None and passes and "pass_" in counters:
            share, by_passes = (counters["pass_"] - 1) / passes, True
        elif share is None:
            return printed
        if not self._first or share < self._latest[1] or by_passes != self._by_passes:
            self._first = self._latest = (now, share)
            self._by_passes = by_passes
        elif share > self._latest[1]:
            self._latest = (now, share)
        (began, before), (seen, done) = self._first, self._latest
        if done == before or done > 1:
            return printed
        return max(0.0, (seen - began) / (done - before) * (1 - done) - (now - seen))
