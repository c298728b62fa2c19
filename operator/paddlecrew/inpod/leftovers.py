"""Tells workers that a script left running from helpers, such as a TensorBoard, that would never end."""

from __future__ import annotations

from .processes import Process, bytes_written

IDLE_SECONDS = 60.0
_BUSY_SHARE_OF_A_CORE = 0.05
_BUSY_BYTES_A_SECOND = 2**16
# A monitor prints for ever without doing anything, so output alone counts only for this many idle periods.
_PERIODS_OF_ONLY_OUTPUT = 10


class Leftovers:
    def __init__(self, idle_seconds: float, now: float) -> None:
        self._idle_seconds = idle_seconds
        self._worked_at = self._window_start = now
        self._cpu = self._written = 0.0
        self._totals: dict[int, tuple[float, int]] = {}

    def are_idle(self, processes: list[Process], output_at: float, progress_at: float, now: float) -> bool:
        totals = {process.pid: (process.cpu_seconds, bytes_written(process)) for process in processes}
        if self._totals:
            for pid, (cpu, written) in totals.items():
                cpu_before, written_before = self._totals.get(pid, (0, 0))
                self._cpu += max(0, cpu - cpu_before)
                self._written += max(0, written - written_before)
        self._totals = totals
        # CPU time comes in ticks of 10 ms, too coarse for a shorter window.
        window = max(self._idle_seconds / 4, 1)
        busy = self._cpu > window * _BUSY_SHARE_OF_A_CORE or self._written > window * _BUSY_BYTES_A_SECOND
        if busy:
            self._worked_at = now
        if busy or now - self._window_start > window:
            self._window_start, self._cpu, self._written = now, 0, 0
        no_work = now - max(self._worked_at, progress_at)
        silent = now - output_at > self._idle_seconds
        return no_work > self._idle_seconds * (1 if silent else _PERIODS_OF_ONLY_OUTPUT)
