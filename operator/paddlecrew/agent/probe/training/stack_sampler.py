"""Sees that a process computes although it takes no step and prints nothing, as in a long evaluation.

CPU time alone cannot tell: a rank that waits for a GPU or in NCCL spins. But such a rank stays in one function.
"""

from __future__ import annotations

import _thread
import gc
import os
import sys
from time import clock_gettime, pthread_getcpuclockid, sleep
from types import CodeType, FrameType

from ..channel import BUSY, SIGNS_OF_WORK, STEPPED_AT
from ..patching import counters

_PAUSE_SECONDS, _SAMPLE_SECONDS, _SAMPLES = 0.5, 0.02, 25
# A loop that polls and sleeps stays far below this share of a core.
_BUSY_SHARE = 0.05

# The code through which a framework calls a model.
model_calls: set[CodeType] = set()
_watched_pid = 0


def watch_this_thread() -> None:
    global _watched_pid
    if _watched_pid != os.getpid():
        _watched_pid, thread = os.getpid(), _thread.get_ident()
        # Not a threading.Thread, which a program that joins all threads would wait for.
        _thread.start_new_thread(_watch, (thread, pthread_getcpuclockid(thread)))


def _watch(thread: int, clock: int) -> None:
    try:
        while True:
            before = counters.values[STEPPED_AT], counters.values[SIGNS_OF_WORK]
            sleep(_PAUSE_SECONDS)
            if before == (counters.values[STEPPED_AT], counters.values[SIGNS_OF_WORK]):
                _sample(thread, clock)
    except Exception:  # The thread, or the interpreter, has ended.
        return


def _sample(thread: int, clock: int) -> None:
    """To go in and out of a model is work. To be busy and move between other functions may be an endless loop."""
    began, stacks = clock_gettime(clock), {_stack_of(thread)}
    for _ in range(_SAMPLES):
        sleep(_SAMPLE_SECONDS)
        stacks.add(_stack_of(thread))
    busy = clock_gettime(clock) - began > _BUSY_SHARE * _SAMPLES * _SAMPLE_SECONDS
    in_model = [not model_calls.isdisjoint(stack) for stack in stacks]
    counters.values[SIGNS_OF_WORK] += any(in_model) and not all(in_model)
    counters.values[BUSY] += busy and len(stacks) > 1


def _stack_of(thread: int) -> tuple[CodeType, ...]:
    # Python 3.11 and 3.12 can deadlock if a collection starts inside this call.
    collects = gc.isenabled()
    gc.disable()
    try:
        frame: FrameType | None = sys._current_frames()[thread]
    finally:
        if collects:
            gc.enable()
    stack = []
    while frame:
        stack.append(frame.f_code)
        frame = frame.f_back
    return tuple(stack)
