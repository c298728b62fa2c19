"""Takes the stacks of a pod's Python processes, each in the gentlest way to which it answers.

1. The probe's thread, in a process that has loaded a framework. That takes no signal.
2. A handler in Python, which the main thread runs between two instructions.
3. The handler that the agent uses on a stalled rank. It takes no lock, and crashes if it meets a frame that is half
   made, so it is used only while no thread can be running Python.

Running agents keep their version, so the names and numbers here must not follow a change in the agent.
"""

from __future__ import annotations

import fcntl
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from glob import escape, glob
from typing import Any, Callable

from paddlecrew.agent.process.procfs import Process, handles, is_alive, is_in_mask, send, state_of

from .messages import tell_client
from .ranks import NO_PROCESS, has_hook, processes_of, stack_file

_GENTLE_SIGNAL, _SIGNAL = 60, 61
# For each way. The probe's thread looks once in a second.
_PATIENCE_SECONDS, _POLL_SECONDS = 2, 0.01
_FROZEN = (b"T", b"t")


def main() -> None:
    request = json.loads(sys.stdin.readline())
    ranks = {local: processes_of(local) for local in request["locals"]}
    with ThreadPoolExecutor(1 + len(ranks) + sum(map(len, ranks.values()))) as pool:
        found = pool.map(lambda local: _of_rank(pool, stack_file(local), ranks[local], request["force"]), ranks)
        tell_client(ranks=list(found))


def _of_rank(pool: ThreadPoolExecutor, file: str, processes: list[Process], force: bool) -> list[dict[str, Any]]:
    # Either signal kills a process that has no handler.
    hooked = [each for each in processes if has_hook(each, file) and handles(each, _SIGNAL)]
    pids, parents = {each.pid for each in hooked}, {each.pid: each.parent for each in processes}

    def is_child(pid: int) -> bool:
        return pid in parents and (parents[pid] in pids or is_child(parents[pid]))

    def describe(process: Process) -> dict[str, Any]:
        try:
            stack = "" if state_of(process.pid) in _FROZEN else _ask(process, file, force)
        except OSError as error:
            return {"child": is_child(process.pid), "problem": f"could not be asked: {error.strerror}"}
        if stack:
            return {"child": is_child(process.pid), "stack": stack}
        return {"child": is_child(process.pid), "problem": _why_silent(process)} if is_alive(process.pid) else {}

    if found := list(filter(None, pool.map(describe, hooked))):
        return found
    if not (living := [each for each in processes if is_alive(each.pid)]):
        return [{"child": False, "problem": NO_PROCESS}]
    names = ", ".join(dict.fromkeys(each.name for each in living))
    frozen = next((_why_silent(each) for each in living if state_of(each.pid) in _FROZEN), None)
    return [{"child": False, "problem": frozen or f"runs no Python with paddlecrew's sitecustomize, only {names}"}]


def _why_silent(process: Process) -> str:
    state = state_of(process.pid)
    if state in _FROZEN:
        return "is frozen by a stop signal or a debugger"
    if state == b"D":
        return "is stuck in the kernel, as on a volume or a device that does not answer"
    return "is busy and could not be asked safely; --force asks anyway, and may crash it"


class _Request:
    """The other side of agent/probe/stack_requests.py. Each has a file of its own, as others may be asking too."""

    def __init__(self, process: Process, file: str, way: str) -> None:
        os.makedirs(f"{file}.requests", exist_ok=True)
        self._descriptor, self._path = tempfile.mkstemp(prefix=f"{process.pid}.{way}.", dir=f"{file}.requests")

    def is_taken(self) -> bool:
        return not os.path.exists(self._path)

    def answer(self) -> str:
        text = _text_from(self._descriptor, 0)
        return text[:-1] if text.endswith("\0") else ""

    def close(self) -> None:
        os.close(self._descriptor)
        with suppress(FileNotFoundError):
            os.unlink(self._path)


def _ask(process: Process, file: str, force: bool) -> str:
    requests: dict[str, _Request] = {}

    def answered() -> str:
        return next(filter(None, (each.answer() for each in requests.values())), "")

    def interrupted() -> str:
        # A main thread that has had the gentle signal and has not run its handler is in native code, however busy.
        is_native = "signal" in requests and _is_through(process, _GENTLE_SIGNAL) and not requests["signal"].is_taken()
        return _interrupt(process, file, lambda: force or _all_rest(process, but_main=is_native))

    with ExitStack() as cleanup:
        for way in _gentle_ways(process, file):
            requests[way] = cleanup.enter_context(closing(_Request(process, file, way)))
            if way == "signal":
                _signal(process, _GENTLE_SIGNAL)
            if stack := _wait_for(answered, process):
                return stack
        return _wait_for(lambda: answered() or interrupted(), process)


def _gentle_ways(process: Process, file: str) -> list[str]:
    if not handles(process, _GENTLE_SIGNAL):
        return []
    has_thread = glob(f"{escape(os.path.dirname(file))}/*.facts/{process.pid}.counters")
    return ["thread", "signal"] if has_thread else ["signal"]


def _wait_for(answer: Callable[[], str], process: Process) -> str:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (text := answer()) and time.monotonic() < deadline and is_alive(process.pid):
        time.sleep(_POLL_SECONDS)
    return text


def _interrupt(process: Process, file: str, is_allowed: Callable[[], bool]) -> str:
    """The agent reads this file from its start, and takes all in it for the answer to its own signal."""
    with open(file, "r+b", buffering=0) as opened:
        # All of the rank's processes write to it, and somebody else may be asking too.
        fcntl.flock(opened, fcntl.LOCK_EX)
        size = opened.seek(0, os.SEEK_END)
        # There is no telling when any other would answer.
        if state_of(process.pid) not in (b"R", b"S") or not _is_through(process, _SIGNAL):
            return ""
        if not (is_allowed() and _signal(process, _SIGNAL)):
            return ""

        def whole() -> str:
            is_done = _text_from(opened.fileno(), size) and _is_through(process, _SIGNAL)
            return _text_from(opened.fileno(), size) if is_done else ""

        # However slow it is, it must not write after we have left.
        while not (stack := _wait_for(whole, process)) and not _is_through(process, _SIGNAL) and is_alive(process.pid):
            pass
        # With two answers, the agent has just asked too.
        if _text_from(opened.fileno(), size).count("Current thread") < 2:
            opened.truncate(min(size, opened.seek(0, os.SEEK_END)))
        return stack


def _all_rest(process: Process, but_main: bool) -> bool:
    threads = {int(os.path.basename(task)) for task in glob(f"/proc/{process.pid}/task/*")}
    return all(state_of(each) != b"R" for each in threads if not (but_main and each == process.pid))


def _is_through(process: Process, number: int) -> bool:
    """Whether the signal is neither on its way nor blocked, as it also is while its handler runs."""
    return not any(is_in_mask(process, mask, number) for mask in (b"ShdPnd:", b"SigBlk:"))


def _signal(process: Process, number: int) -> bool:
    """It may have become another program while we waited."""
    if has_handler := handles(process, number):
        send([process], number)
    return has_handler


def _text_from(descriptor: int, offset: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, offset).decode(errors="replace")
