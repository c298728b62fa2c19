"""Sees that a process computes although it takes no step and prints nothing, as in a long evaluation.

CPU time alone cannot tell: a rank that waits for a GPU or in NCCL spins. But such a rank stays in one function.

It also tells where the threads stand, for the agent and `paddlecrew stacks`. A signal would cut system calls short.
"""

from __future__ import annotations

import _thread
import gc
import os
import sys
from time import clock_gettime, pthread_getcpuclockid, sleep
from types import CodeType, FrameType
from typing import Callable

from .. import stack_requests
from ..channel import ASKED_AT, BUSY, SIGNS_OF_WORK, STACK_CHARACTERS, STEPPED_AT
from ..events import emit
from ..patching import counters, guarded
from .deadlock import is_deadlocked

_PAUSE_SECONDS, _SAMPLE_SECONDS, _SAMPLES = 0.5, 0.02, 25
# A loop that polls and sleeps stays far below this share of a core.
_BUSY_SHARE = 0.05
_MOST_FRAMES = 40

# The code through which a framework calls a model.
model_calls: set[CodeType] = set()
# Each is called again and again while no step is taken, and must return at once.
in_pauses: list[Callable[[], None]] = []
_watched_pid = 0


def watch_this_thread() -> None:
    global _watched_pid
    if _watched_pid != os.getpid():
        _watched_pid, thread = os.getpid(), _thread.get_ident()
        # Not a threading.Thread, which a program that joins all threads would wait for.
        _thread.start_new_thread(_watch, (thread, pthread_getcpuclockid(thread)))


def _watch(thread: int, clock: int) -> None:
    told = None
    try:
        while True:
            before = counters.values[STEPPED_AT], counters.values[SIGNS_OF_WORK]
            sleep(_PAUSE_SECONDS)
            stack_requests.answer("thread")
            for call in in_pauses if before[0] == counters.values[STEPPED_AT] else ():
                call()
            if before == (counters.values[STEPPED_AT], counters.values[SIGNS_OF_WORK]):
                _sample(thread, clock)
            if counters.values[ASKED_AT] and (answer := _describe_threads(thread)) != told:
                emit("stacks", **answer)
                told = answer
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


def _describe_threads(trainer: int) -> dict[str, object]:
    """In the form of faulthandler, which lists the main thread last."""
    stacks = {thread: _callers(frame) for thread, frame in _current_frames().items() if thread != _thread.get_ident()}
    lines = []
    for thread in sorted(stacks, key=trainer.__eq__):
        lines.append(f"\nThread {thread:#x} (most recent call first):")
        for frame in stacks[thread][:_MOST_FRAMES]:
            lines.append(f'  File "{frame.f_code.co_filename}", line {frame.f_lineno} in {frame.f_code.co_name}')
    stack = "\n".join(lines).strip()[-STACK_CHARACTERS:]
    deadlocked = guarded(is_deadlocked)(stacks, trainer)
    return {"asked_at": counters.values[ASKED_AT], "stack": stack, "deadlocked": deadlocked}


def _stack_of(thread: int) -> tuple[CodeType, ...]:
    return tuple(frame.f_code for frame in _callers(_current_frames()[thread]))


def _current_frames() -> dict[int, FrameType]:
    # Python 3.11 and 3.12 can deadlock if a collection starts inside this call.
    collects = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if collects:
            gc.enable()


def _callers(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames
