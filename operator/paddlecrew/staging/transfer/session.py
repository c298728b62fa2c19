"""One connection to a helper at a time: made when it is first needed, and again when it breaks."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from paddlecrew.errors import PaddlecrewError, UnreachableError
from paddlecrew.staging.remote.wire import SILENCE_SECONDS, BrokenStreamError, Stream

from .endpoints import Remote

T = TypeVar("T")

_TRIES = 6
# A connection that lasted this long has got work done, and was not merely silent.
_GOOD_SECONDS = SILENCE_SECONDS + 10


class Session:
    def __init__(self, connect: Callable[[int], Stream]) -> None:
        """`connect` is told how many times in a row the connection has broken."""
        self._connect = connect
        self._stream: Stream | None = None
        self._remote: Remote | None = None
        self._lock = threading.RLock()

    def run(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        """`work` must be safe to start over."""
        breaks = 0
        with self._lock:
            while True:
                # The helper ends a session that was idle for long, which is no fault.
                fresh, began = not self._remote, 0.0
                try:
                    if not self._remote:
                        self._stream = self._connect(breaks)
                        self._remote = Remote(self._stream)
                    began = time.monotonic()
                    return work(self._remote)
                except BrokenStreamError as error:
                    self.close()
                    worked = began and time.monotonic() - began > _GOOD_SECONDS
                    breaks = 1 if worked else breaks + fresh
                    if breaks == _TRIES:
                        advice = "Run this again to go on from where it stopped"
                        raise UnreachableError(
                            f"lost the helper pod {breaks} times in a row: {error}. {advice}"
                        ) from None
                except BaseException as error:
                    # After anything but a plain refusal, frames may still be on their way.
                    if streams_files or not isinstance(error, PaddlecrewError):
                        self.close()
                    raise

    def close(self) -> None:
        stream, self._stream, self._remote = self._stream, None, None
        if stream:
            stream.close()
