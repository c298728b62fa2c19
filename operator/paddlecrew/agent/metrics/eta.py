"""What status shows of a rank's past and future: a sketch of its loss, and the time that it still needs."""

from __future__ import annotations

from paddlecrew.protocol.curves import SKETCH_POINTS, Odometer, Points, encode, extend, thin


class Course:
    def __init__(self, passes: int | None) -> None:
        self._passes = passes
        self._odometer, self._lines = Odometer(), 0
        self._metric = ""
        self._points: Points = []
        # When a share of the work was first seen to be done: the first share, and the latest.
        self._first: tuple[float, float] | None = None
        self._latest = (0.0, 0.0)
        self._by_passes = False

    def add(self, step: int | None, pass_: int | None, metrics: dict[str, float]) -> None:
        self._lines += 1
        if step is None:
            position = self._lines if pass_ is None else pass_
        else:
            position = self._odometer.advance(pass_ or 0, step)
        best = max(metrics, key=_likeness_to_loss)
        if not self._points or _likeness_to_loss(best) > _likeness_to_loss(self._metric):
            self._metric, self._points = best, []
        if self._metric in metrics:
            extend(self._points, position, metrics[self._metric])
        if len(self._points) > 4 * SKETCH_POINTS:
            self._points = thin(self._points)

    def sketch(self) -> str:
        return encode(self._metric, self._points)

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


def _likeness_to_loss(name: str) -> int:
    lower = name.lower()
    return (lower == "loss") + ("loss" in lower or "cost" in lower)
