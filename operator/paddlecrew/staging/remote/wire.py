"""Checked frames on a byte stream. The ends take turns, but either may send an error or a beat at any time."""

from __future__ import annotations

import json
import struct
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Union
from zlib import crc32

from paddlecrew.errors import BrokenStreamError, ConflictError, InvalidError, NotFoundError, PaddlecrewError

Bytes = Union[bytes, bytearray, memoryview]

# An end that has had no sign of the other for this long takes it for gone.
SILENCE_SECONDS = 120
_BEAT_SECONDS = 2
_HEADER = struct.Struct(">cII")  # The kind, size and CRC-32.
_MESSAGE, _BYTES, _ERROR, _BEAT = b"M", b"B", b"E", b"."
_LARGEST_FRAME = 64 << 20
_BUFFER = 64 << 10
_ERRORS = {kind.exit_code: kind for kind in (InvalidError, NotFoundError, ConflictError)}


class Stream(Protocol):
    """Each method raises BrokenStreamError once the other end is gone."""

    def read_into(self, buffer: memoryview) -> int:
        """Waits for at least one byte."""

    def readable(self) -> bool: ...

    def write(self, parts: Sequence[Bytes]) -> None: ...

    def close(self) -> None: ...


class Wire:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._parts: list[Bytes] = []
        self._buffered = 0
        self._ahead: tuple[bytes, bytearray] | None = None
        self._wrote_at = time.monotonic()

    def send(self, message: Any) -> None:
        self._queue(_MESSAGE, json.dumps(message, separators=(",", ":")).encode())

    def send_bytes(self, content: Bytes) -> int:
        """Returns its checksum."""
        return self._queue(_BYTES, content)

    def send_error(self, error: PaddlecrewError) -> None:
        self._queue(_ERROR, json.dumps([str(error), error.exit_code]).encode())
        self.flush()

    def receive(self) -> Any:
        """A message, or a memoryview for bytes. Raises the other end's error."""
        self.flush()
        while self._ahead is None:
            self._read_frame()
        (kind, payload), self._ahead = self._ahead, None
        return memoryview(payload) if kind == _BYTES else json.loads(payload)

    def receive_all(self) -> Iterator[Any]:
        """Up to the None that ends a series."""
        while (item := self.receive()) is not None:
            yield item

    def has_news(self) -> bool:
        return self._ahead is not None or self.stream.readable()

    def beat(self) -> None:
        """Long work calls this often, so that neither the other end nor a load balancer gives up on it."""
        if time.monotonic() - self._wrote_at > _BEAT_SECONDS:
            self._queue(_BEAT)
            self.flush()

    def flush(self) -> None:
        if not self._parts:
            return
        # A sender must hear of a full disk now, and not after its last gigabyte.
        while self._ahead is None and self.stream.readable():
            self._read_frame()
        parts, self._parts, self._buffered = self._parts, [], 0
        self.stream.write(parts)
        self._wrote_at = time.monotonic()

    def _queue(self, kind: bytes, payload: Bytes = b"") -> int:
        check = crc32(payload)
        self._parts += [_HEADER.pack(kind, len(payload), check), payload]
        self._buffered += _HEADER.size + len(payload)
        if self._buffered >= _BUFFER:
            self.flush()
        return check

    def _read_frame(self) -> None:
        kind, size, check = _HEADER.unpack(self._read(_HEADER.size))
        if kind not in (_MESSAGE, _BYTES, _ERROR, _BEAT) or size > _LARGEST_FRAME:
            raise BrokenStreamError("the stream is garbled")
        payload = self._read(size)
        if crc32(payload) != check:
            raise BrokenStreamError("a frame does not match its checksum")
        if kind == _ERROR:
            message, exit_code = json.loads(payload)
            raise _ERRORS.get(exit_code, PaddlecrewError)(message)
        if kind != _BEAT:
            self._ahead = kind, payload

    def _read(self, size: int) -> bytearray:
        content = bytearray(size)
        rest = memoryview(content)
        while rest:
            rest = rest[self.stream.read_into(rest) :]
        return content
