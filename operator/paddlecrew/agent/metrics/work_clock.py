"""When a rank has stepped, and for how long it has saved: its part in the job's account of time."""

from __future__ import annotations

import math

from paddlecrew.agent.process.probe_reader import StepCount
from paddlecrew.protocol.messages import RankProgress, Work


class WorkClock:
    def __init__(self) -> None:
        self._first_step: int | None = None
        self._first_at, self._position = math.inf, (0, 0)
        self._counted_at = self._latest_at = self._saved_at = self._saving = 0.0

    @property
    def work(self) -> Work | None:
        if self._first_step is None:
            return None
        return Work(self._first_step, self._first_at, max(self._latest_at, self._saved_at), self._saving)

    def see_step(self, at: float) -> None:
        self._first_at, self._latest_at = min(self._first_at, at), max(self._latest_at, at)

    def see_progress(self, count: StepCount | None, progress: RankProgress | None, now: float) -> None:
        """The probe knows when a step ended. A step that only a line tells of is taken to have ended just now."""
        position = (progress.pass_ or 0, progress.step or 0) if progress else (0, 0)
        moved, self._position = position != self._position, position
        if count and count.stepped_at != self._counted_at:
            self._counted_at = count.stepped_at
            self.see_step(count.stepped_at)
        elif moved:
            self.see_step(now)
        if self._first_step is None and (count or moved):
            self._first_step = position[1] or (count.step if count else 0)

    def see_save(self, began: float, ended: float) -> None:
        """Several of its processes may save at once. A rank may also tell of a save that the probe has timed."""
        self._saving += max(0.0, ended - max(began, self._saved_at))
        self._saved_at = max(self._saved_at, ended)
