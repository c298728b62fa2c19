"""Copies a rank's output to its log and, prefixed, to the pod's."""

from __future__ import annotations

import os
import select
import threading
import time
from contextlib import suppress
from typing import Callable

from .log_file import CONTINUATION_BYTES, LogFile
from .terminal import Terminal

_TAIL_BYTES = 8192
_LONGEST_LINE = 16_384
_PAUSE_MILLISECONDS = 50
# A reader gets about 10,000 lines at once, and then some 250 a second.
_BURST_BYTES = 2_500_000
_BYTES_PER_SECOND = 50_000
_LINE_COST_BYTES = 100
_LATEST_BYTES = 2048
# Far less than a node keeps of a pod's log.
_MARK_BYTES = 2**20
_AGENT = b"[paddlecrew] "
LINE_COUNT = _AGENT + b"lines in this pod's log so far: "


class _PodLog:
    """A node drops the older part of a log without a sign, so now and then a line says how many came before it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Only a container's first process has no parent.
        self._counts = os.getppid() == 0
        self._lines = self._bytes = 0
        self._marked_at: int | None = None

    def write(self, lines: bytes) -> None:
        with self._lock:
            if self._marked_at is None or self._bytes - self._marked_at > _MARK_BYTES:
                self._mark()
            self._write(lines)
            self._lines, self._bytes = self._lines + lines.count(b"\n"), self._bytes + len(lines)

    def sum_up(self) -> None:
        with self._lock:
            if self._bytes > _MARK_BYTES and self._bytes != self._marked_at:
                self._mark()

    def _mark(self) -> None:
        self._marked_at = self._bytes
        self._write(b"%s%d\n" % (LINE_COUNT, self._lines) if self._counts else b"")

    def _write(self, text: bytes) -> None:
        rest = memoryview(text)
        with suppress(OSError):
            while rest:
                rest = rest[os.write(1, rest) :]


_pod_log = _PodLog()


def say(message: str) -> None:
    _print(_AGENT, message.encode(errors="replace"))


def _print(prefix: bytes, lines: bytes) -> None:
    _pod_log.write(prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")


class _Sampler:
    """Hands lines to a reader. Of a flood it gets only the latest, so that it cannot slow the rank down."""

    def __init__(self, name: str, on_line: Callable[[str], None]) -> None:
        self._name, self._on_line = name, on_line
        self._allowance, self._counted_at = float(_BURST_BYTES), time.monotonic()
        self.waiting = b""
        self._failed = False

    def offer(self, lines: bytes, urgent: bool = False) -> None:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._counted_at) * _BYTES_PER_SECOND, _BURST_BYTES)
        self._counted_at = now
        lines = self.waiting + lines
        if len(lines) > _LATEST_BYTES and (len(lines) > self._allowance or _cost(lines) > self._allowance):
            lines = lines[lines.rfind(b"\n", 0, -_LATEST_BYTES) + 1 :]
        cost = _cost(lines)
        if cost > self._allowance and not urgent:
            self.waiting = lines
            return
        self.waiting, self._allowance = b"", max(0, self._allowance - cost)
        for line in lines.decode(errors="replace").split("\n")[:-1]:
            try:
                self._on_line(line)
            except Exception as error:
                # Without this thread, the rank would hang at a full pipe.
                if not self._failed:
                    say(f"cannot read progress from the output of {self._name}: {error!r}")
                self._failed = True


def _cost(lines: bytes) -> int:
    return len(lines) + _LINE_COST_BYTES * lines.count(b"\n")


class LauncherEnvFilter:
    """Paddle's launcher may print a failed worker's whole environment.

    The probe prevents that, except where a script has replaced PYTHONPATH. This sees only what reaches the agent.
    """

    _START = b" \nenv {'"

    def __init__(self) -> None:
        self._before, self._hiding = b"", False

    def clean(self, chunk: bytes) -> bytes:
        kept = b""
        while chunk:
            if self._hiding:
                _, end, chunk = chunk.partition(b"\n")
                kept, self._before, self._hiding = kept + end, b"", not end
                continue
            seen = self._before + chunk
            at = seen.find(self._START)
            if at < 0:
                self._before = seen[1 - len(self._START) :]
                return kept + chunk
            cut = at + len(self._START) - len(self._before)
            kept, chunk, self._hiding = kept + chunk[:cut] + b"(not stored)'}", chunk[cut:], True
        return kept


class Output:
    """Works in a thread of its own, so that a slow volume holds up only its rank."""

    def __init__(
        self, name: str, pipe: int, log: LogFile, on_end: Callable[[], None], on_line: Callable[[str], None]
    ) -> None:
        self._pipe, self._log, self._on_end = pipe, log, on_end
        self._prefix = f"[{name}] ".encode()
        self._tail = b""
        self._texts: list[bytes] = []
        self._terminal = Terminal(_LONGEST_LINE, self._texts.append)
        self._sampler = _Sampler(name, on_line)
        self.active_at = time.monotonic()
        self.ended = False
        _pod_log.write(b"")  # Even a silent rank's pod gets its first count, so that an empty log is a rotated one.
        threading.Thread(target=self._copy, daemon=True).start()

    @property
    def tail(self) -> str:
        tail = self._tail.lstrip(CONTINUATION_BYTES)
        if b"\r" in tail:
            tail = Terminal(_LONGEST_LINE).feed(tail, last=True)
        return tail.decode(errors="replace")

    def _copy(self) -> None:
        readable, env_filter = select.poll(), LauncherEnvFilter()
        readable.register(self._pipe)
        while True:
            if self._is_waiting() and not readable.poll(_PAUSE_MILLISECONDS):
                self._show(self._terminal.pause(time.monotonic()), urgent=True)
                while self._is_waiting() and not readable.poll(1000):
                    self._show(self._terminal.pause(time.monotonic()) + self._terminal.show_unfinished())
            chunk = os.read(self._pipe, 2**16)
            if not chunk:
                break
            self.active_at, chunk = time.monotonic(), env_filter.clean(chunk)
            self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
            self._show(self._terminal.feed(chunk, self.active_at))
            self._log.write(chunk)
        self._show(self._terminal.feed(b"", time.monotonic(), last=True), urgent=True)
        _pod_log.sum_up()
        os.close(self._pipe)
        self._log.close()
        self.ended = True
        self._on_end()

    def _is_waiting(self) -> bool:
        return self._terminal.is_waiting or bool(self._sampler.waiting)

    def _show(self, lines: bytes, urgent: bool = False) -> None:
        if lines:
            _print(self._prefix, lines[:-1])
        self._sampler.offer(b"".join(self._texts), urgent)
        self._texts.clear()
