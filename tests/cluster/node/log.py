"""The output of one run of a container."""

import asyncio
import bisect
import os
import time
from array import array
from collections.abc import AsyncIterator
from pathlib import Path

from tests.cluster.node.formats import micro_timestamp

ROTATE_BYTES = 10 << 20
CHUNK_BYTES = 1 << 16


class Arrivals:
    """When each write to one file came."""

    def __init__(self) -> None:
        self.offsets, self.times = array("q"), array("d")

    def stamp(self, data: bytes, offset: int, mid_line: bool) -> bytes:
        stamped = []
        for line in data.splitlines(keepends=True):
            if not mid_line:
                moment = self.times[bisect.bisect_right(self.offsets, offset) - 1]
                stamped.append(micro_timestamp(moment).replace("Z", "000Z ").encode())
            stamped.append(line)
            offset, mid_line = offset + len(line), not line.endswith(b"\n")
        return b"".join(stamped)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._grown = asyncio.Event()
        self._open()

    def _open(self) -> None:
        self.path.unlink(missing_ok=True)  # A follower finishes the old file.
        self._file, self._size, self._arrivals = self.path.open("wb", buffering=0), 0, Arrivals()

    def append(self, data: bytes) -> None:
        if self._size >= ROTATE_BYTES:
            self._file.close()
            self._open()
        self._arrivals.offsets.append(self._size)
        self._arrivals.times.append(time.time())
        self._size += self._file.write(data)
        self._wake()

    def close(self) -> None:
        self._file.close()
        self._wake()

    def _wake(self) -> None:
        self._grown.set()
        self._grown.clear()

    def tail(self, lines: int) -> bytes:
        data = self.path.read_bytes()
        start = len(data) - data.endswith(b"\n")
        for _ in range(lines):
            if (start := data.rfind(b"\n", 0, start)) < 0:
                break
        return data[start + 1 :]

    async def read(self, follow: bool, tail: int | None, since: float, timestamps: bool) -> AsyncIterator[bytes]:
        first = bisect.bisect_left(self._arrivals.times, since)
        offset = self._arrivals.offsets[first] if first < len(self._arrivals.offsets) else self._size
        if tail is not None:
            offset = max(offset, self._size - len(self.tail(tail)))
        mid_line = False
        while True:
            arrivals = self._arrivals
            with self.path.open("rb") as file:
                while True:
                    if data := os.pread(file.fileno(), CHUNK_BYTES, offset):
                        yield arrivals.stamp(data, offset, mid_line) if timestamps else data
                        offset, mid_line = offset + len(data), not data.endswith(b"\n")
                    elif follow and arrivals is not self._arrivals:
                        break
                    elif follow and not self._file.closed:
                        await self._grown.wait()
                    else:
                        return
            offset = 0
