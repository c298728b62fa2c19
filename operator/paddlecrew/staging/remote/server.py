"""Answers one client on stdin and stdout, until it hangs up or has had nothing to ask for a while."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import select
from collections.abc import Iterator, Sequence
from typing import Any

from paddlecrew.errors import BrokenStreamError, PaddlecrewError

from . import file_ops, output_folders, scanning
from .receiving import receive
from .sending import send
from .tree import THE_VOLUME, Tree
from .wire import SILENCE_SECONDS, Bytes, Wire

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


# A request names a function of these modules. One that gives an iterator is answered with a series.
_FUNCTIONS: dict[str, Any] = {**vars(scanning), **vars(file_ops), **vars(output_folders)}


def main(root: str, in_use: str, idle_seconds: str) -> None:
    # Jobs that run as another user share the volume's group.
    os.umask(0o002)
    gc.disable()
    pipes = Pipes(0, 1)
    wire = Wire(pipes)
    with open(in_use, "a+") as marker, contextlib.suppress(BrokenStreamError):
        fcntl.flock(marker, fcntl.LOCK_SH)
        os.utime(in_use)
        while True:
            pipes.patience = float(idle_seconds)
            request = wire.receive()
            pipes.patience = SILENCE_SECONDS
            _answer(Tree(root, THE_VOLUME, lambda _: wire.beat()), wire, *request)


def _answer(tree: Tree, wire: Wire, name: str, *arguments: Any) -> None:
    try:
        if name == "send":
            send(tree, wire, *arguments)
        elif name == "receive":
            wire.send(receive(tree, wire, *arguments))
        elif isinstance(result := _FUNCTIONS[name](tree, *arguments), Iterator):
            for item in result:
                (wire.send_bytes if isinstance(item, bytes) else wire.send)(item)
            wire.send(None)
        else:
            wire.send(result)
    except (OSError, PaddlecrewError) as error:
        wire.send_error(tree.explain(error) if isinstance(error, OSError) else error)
        # Files are still on their way. Leaving now could reset the connection before the client has read why.
        while name == "receive":
            wire.receive()
