"""Tells workers that a script left running from helpers, such as a TensorBoard, that would never end."""

from __future__ import annotations

import signal
from collections import deque

from .output import say
from .processes import Process, bytes_written

_IDLE_SECONDS = 60.0
# A helper that dies of one of these, within so many seconds of the script's end, was cleaned up by the script.
_CLEAN_UP_SECONDS: dict[int, float] = {
    signal.SIGTERM: 30,
    signal.SIGINT: 30,
    signal.SIGHUP: 30,
    signal.SIGPIPE: 30,
    signal.SIGKILL: 0.2,
}
_BUSY_SHARE_OF_A_CORE = 0.05
_BUSY_BYTES_A_SECOND = 2**16
# A worker is busy most of the time, and a loop that copies checkpoints only now and then.
_BUSY_SHARE_OF_THE_TIME = 0.25
# A monitor prints for ever without doing anything, so output alone counts only for this many idle periods.
_PERIODS_OF_ONLY_OUTPUT = 10


def was_cleaned_up(exit_code: int, seconds_after_script: float) -> bool:
    return seconds_after_script < _CLEAN_UP_SECONDS.get(exit_code - 128, 0)


def idle_seconds(environment: dict[str, str]) -> float:
    try:
        return float(environment.get("PADDLECREW_IDLE_SECONDS", _IDLE_SECONDS))
    except ValueError:
        say(f"PADDLECREW_IDLE_SECONDS is not a number; using {_IDLE_SECONDS:.0f}")
        return _IDLE_SECONDS


class Leftovers:
    def __init__(self, idle_seconds: float, now: float) -> None:
        self._idle_seconds = idle_seconds
        self._worked_at = self._sampled_at = now
        self._totals: dict[int, tuple[float, int]] = {}
        # For each second of the last idle period.
        self._busy = deque([True], maxlen=max(1, round(min(idle_seconds, 10**6))))

    def are_idle(self, processes: list[Process], output_at: float, progress_at: float, now: float) -> bool:
        # CPU time comes in ticks of 10 ms, too coarse for shorter samples.
        if now - self._sampled_at >= 1 or not self._totals:
            self._sample(processes, now)
        no_work = now - max(self._worked_at, progress_at)
        silent = now - output_at > self._idle_seconds
        return not self._busy[-1] and no_work > self._idle_seconds * (1 if silent else _PERIODS_OF_ONLY_OUTPUT)

    def _sample(self, processes: list[Process], now: float) -> None:
        before, seconds = self._totals, now - self._sampled_at
        self._totals = {process.pid: (process.cpu_seconds, bytes_written(process)) for process in processes}
        self._sampled_at = now
        if not before:
            return
        cpu = sum(totals[0] - before.get(pid, (0, 0))[0] for pid, totals in self._totals.items())
        written = sum(totals[1] - before.get(pid, (0, 0))[1] for pid, totals in self._totals.items())
        self._busy.append(cpu > seconds * _BUSY_SHARE_OF_A_CORE or written > seconds * _BUSY_BYTES_A_SECOND)
        if self._busy[-1] and sum(self._busy) >= len(self._busy) * _BUSY_SHARE_OF_THE_TIME:
            self._worked_at = now
