"""A Stream over two file descriptors, such as the helper's stdin and stdout."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
from collections.abc import Sequence

from .errors import BrokenStreamError
from .wire import SILENCE_SECONDS, Bytes

_F_SETPIPE_SZ, _PIPE_SIZE = 1031, 1 << 20


class Pipes:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._in, self._out = incoming, outgoing
        self.patience: float = SILENCE_SECONDS
        for fd in (incoming, outgoing):
            os.set_blocking(fd, False)
            # With the usual 64 KiB, the other end waits each time this one hashes or writes.
            with contextlib.suppress(OSError):
                fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_SIZE)

    def read_into(self, buffer: memoryview) -> int:
        while True:
            try:
                count = os.readv(self._in, [buffer])
            except BlockingIOError:
                self._wait([self._in], [], self.patience)
                continue
            if not count:
                raise BrokenStreamError("the other end hung up")
            return count

    def readable(self) -> bool:
        return bool(select.select([self._in], [], [], 0)[0])

    def write(self, parts: Sequence[Bytes]) -> None:
        if sum(map(len, parts)) < _PIPE_SIZE // 8:
            parts = [b"".join(parts)]
        for part in parts:
            self._write(memoryview(part))

    def _write(self, rest: memoryview) -> None:
        while rest:
            try:
                rest = rest[os.write(self._out, rest) :]
            except BlockingIOError:
                self._wait([], [self._out], SILENCE_SECONDS)
            except ConnectionError:
                raise BrokenStreamError("the other end hung up") from None

    def close(self) -> None:
        os.close(self._in)
        os.close(self._out)

    @staticmethod
    def _wait(reading: list[int], writing: list[int], seconds: float) -> None:
        if not any(select.select(reading, writing, [], seconds)):
            raise BrokenStreamError("the other end is silent")
