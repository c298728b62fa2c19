"""Whether this process can never go on: each of its threads waits for another, or sleeps for longer than any pause.

Whatever might end by itself, as a wait for a file, a socket, a child or native code may, is no deadlock.
"""

from __future__ import annotations

import dis
import os
import re
import signal
import struct
import threading
import time
from types import FrameType

from .. import is_own
from ..channel import SYSTEM_CALLS

# The default limit for a stall would end a longer sleep anyway.
_ENDLESS_SECONDS = 1800
_FUTEX_PRIVATE, _TIMER_ABSTIME = 128, 1
_LOCKS = re.compile(r"/python3[.\d]*/(threading|queue|logging/__init__)\.py$")
# Threads that tick for as long as a program runs, and that only their own library waits for.
_HOUSEKEEPING = re.compile(
    r"/(tqdm/_monitor|event_file_writer|visualdl/writer/record_writer|_utils/pin_memory|dataloader/dataloader_iter)\.py$"
)


def is_deadlocked(stacks: dict[int, list[FrameType]], trainer: int) -> bool:
    """Takes the frames of each thread, the innermost first, and the thread that trains."""
    caller = _first_file(stacks[trainer])
    # A library's wait may be ended by its native threads, and any wait by an alarm.
    if not caller or not is_own(caller) or signal.getitimer(signal.ITIMER_REAL)[0]:
        return False
    tasks = {thread.ident: thread.native_id for thread in threading.enumerate()}
    return all(
        (thread != trainer and _HOUSEKEEPING.search(_first_file(frames[::-1])))
        or _waits_for_ever(tasks.get(thread), frames[0])
        for thread, frames in stacks.items()
    )


def _first_file(frames: list[FrameType]) -> str:
    """Beyond the standard library's locks and threads."""
    return next((frame.f_code.co_filename for frame in frames if not _LOCKS.search(frame.f_code.co_filename)), "")


def _waits_for_ever(task: int | None, frame: FrameType) -> bool:
    try:
        with open(f"/proc/self/task/{task}/syscall") as file:
            number, *words = file.read().split()
        call, arguments = SYSTEM_CALLS.get(number), [int(word, 16) for word in words]
        if call == "futex":
            return bool(arguments[1] & _FUTEX_PRIVATE) and not arguments[3] and _takes_a_lock(frame)
        # The two ways in which Python sleeps.
        if call == "clock_nanosleep" and arguments[1] == _TIMER_ABSTIME:
            return _seconds_at(arguments[2]) - time.clock_gettime(arguments[0]) > _ENDLESS_SECONDS
        if call == "select" and not arguments[0]:
            return _seconds_at(arguments[4]) > _ENDLESS_SECONDS
    except OSError:  # The thread has ended, or the kernel does not tell.
        pass
    return False


def _seconds_at(address: int) -> int:
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return int(struct.unpack("q", os.pread(memory.fileno(), 8, address))[0])


def _takes_a_lock(frame: FrameType) -> bool:
    """To the kernel, a wait for a collective or for a native upload looks the same as one for a Python lock."""
    line: list[dis.Instruction] = []
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset <= frame.f_lasti:
            line = [instruction] if instruction.starts_line else [*line, instruction]
    is_idle_worker = (
        frame.f_code.co_filename.endswith("/concurrent/futures/thread.py") and frame.f_code.co_name == "_worker"
    )
    return (
        is_idle_worker
        or line[-1].opname in ("BEFORE_WITH", "SETUP_WITH")
        or any(each.argval == "acquire" for each in line)
    )
