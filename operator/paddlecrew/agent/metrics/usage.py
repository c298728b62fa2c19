"""Measures what a rank uses, and where the time of its steps goes, without taking any of that time.

A wait for peers may be anywhere in native code, and under DataParallel it is inside `backward`. So nothing is wrapped:
the kernel is asked, at random moments, whether the thread that trains waits for another, as in a collective.
"""

from __future__ import annotations

import random
import threading
import time
from collections import defaultdict, deque
from dataclasses import replace
from typing import Callable

from paddlecrew.agent.probe import channel
from paddlecrew.agent.process.procfs import Process, memory_of, system_call_of
from paddlecrew.protocol.messages import Usage

from .gpu_use import Gpus
from .step_parts import StepWindow, Totals

_SAMPLE_SECONDS, _IDLE_SECONDS = 0.025, 0.5
_SUMMARY_SECONDS, _PROCESS_SECONDS = 1, 3
IDLE_GPU_MINUTES = 10


class UsageMeter:
    """Its own thread takes the samples, since a faulty GPU can hang whoever asks about it."""

    def __init__(
        self, counters: Callable[[], dict[int, memoryview]], timed: deque[Totals], gpus: Gpus, has_peers: bool
    ) -> None:
        """`timed` is filled with the steps that the rank has timed itself, which outrank the samples."""
        self._timed, self._own_window = timed, StepWindow()
        self._counters, self._gpus, self._has_peers = counters, gpus, has_peers
        # By pid, since a launcher starts several processes that train.
        self._windows: dict[int, StepWindow] = defaultdict(StepWindow)
        self._waited: dict[int, float] = defaultdict(float)
        self._sees_waits = False
        self._sampled = self._of_processes = Usage()
        self._looked_at, self._cpu_seconds = time.monotonic(), 0.0
        self._closed = False
        threading.Thread(target=self._sample_for_ever, daemon=True).start()

    @property
    def usage(self) -> Usage:
        return replace(self._sampled, cores=self._of_processes.cores, memory=self._of_processes.memory)

    @property
    def has_idle_gpu(self) -> bool:
        return self._gpus.idle_seconds >= 60 * IDLE_GPU_MINUTES

    def close(self) -> None:
        self._closed = True

    def see_processes(self, processes: Callable[[], list[Process]], now: float) -> None:
        if now - self._looked_at < _PROCESS_SECONDS:
            return
        found = processes()
        cpu_seconds = sum(each.cpu_seconds for each in found)
        cores = max(0, cpu_seconds - self._cpu_seconds) / (now - self._looked_at)
        # A loader's workers share most of their pages with it, so a sum would count those many times.
        memory = max((memory_of(each)[0] for each in found), default=0)
        self._of_processes = Usage(round(cores, 2), memory)
        self._looked_at, self._cpu_seconds = now, cpu_seconds

    def _sample_for_ever(self) -> None:
        sampled_at = summed_up_at = time.monotonic()
        while not self._closed:
            # At even gaps it could keep meeting the same part of a step.
            time.sleep(random.uniform(0.5, 1.5) * _SAMPLE_SECONDS if self._windows else _IDLE_SECONDS)
            now = time.monotonic()
            training = {pid: each for pid, each in self._counters().items() if each[channel.STEPPED_AT]}
            for pid, counters in training.items():
                self._sample(pid, counters, now - sampled_at, is_alone=not self._has_peers and len(training) == 1)
            sampled_at = now
            if now - summed_up_at > _SUMMARY_SECONDS:
                for pid in self._windows.keys() - training.keys():
                    del self._windows[pid], self._waited[pid]
                self._sum_up(summed_up_at := now)

    def _sample(self, pid: int, counters: memoryview, seconds: float, is_alone: bool) -> None:
        taken, stepped_at, loaded = (counters[each] for each in (channel.TAKEN, channel.STEPPED_AT, channel.LOADED))
        # First, since this sample belongs to the step after the latest.
        self._windows[pid].see(Totals(taken, stepped_at / 1e9, loaded / 1e9, self._waited[pid]))
        # With a GPU, a wait for peers spins, while PyTorch's backward pass waits for a thread of its own.
        if is_alone or self._gpus:
            self._sees_waits = is_alone
        elif not counters[channel.LOADING]:
            call = system_call_of(pid, counters[channel.THREAD])
            self._sees_waits = bool(call and channel.SYSTEM_CALLS)
            self._waited[pid] += seconds * (channel.SYSTEM_CALLS.get(call) == "futex")

    def _sum_up(self, now: float) -> None:
        while self._timed:
            self._own_window.add(self._timed.popleft())
        summaries = filter(None, (window.summary() for window in self._windows.values() if window.is_recent(now)))
        slowest = min(summaries, key=lambda each: (each.mean.waiting, -each.mean.loading), default=None)
        steps = self._own_window.summary() if self._own_window.is_recent(now) else None
        steps = steps or (slowest and replace(slowest, sees_waits=self._sees_waits))
        self._sampled = Usage(gpus=self._gpus.sample(now), steps=steps)
