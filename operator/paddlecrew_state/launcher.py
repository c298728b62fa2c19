"""What a State hears from whoever started its process, and tells them. In a job, paddlecrew's probe puts in its own."""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import Any, Callable

# The process must obey the signal even if its peers are gone, or the volume hangs.
_PATIENCE_SECONDS = 30


class Launcher:
    """Any launcher, or a shell. It asks for a stop with SIGTERM."""

    def __init__(self) -> None:
        self._asked, self._usual = False, signal.getsignal(signal.SIGTERM)
        self._pid = os.getpid()
        self._timer = threading.Timer(_PATIENCE_SECONDS, os.kill, (self._pid, signal.SIGTERM))
        self._timer.daemon = True

    def begin(self, step: int, folder: str, on_stop: Callable[[], object]) -> None:
        """`on_stop` is called once a stop is wanted, at the latest when the steps pause."""
        self._on_stop = on_stop
        if threading.current_thread() is threading.main_thread() and self._usual not in (signal.SIG_IGN, None):
            signal.signal(signal.SIGTERM, self._hear)

    @property
    def wants_stop(self) -> bool:
        return self._asked

    def stop(self) -> None:
        """The state is saved, so SIGTERM now does what it would have done."""
        self._asked = True
        self.end()

    def end(self) -> None:
        """A SIGTERM that has been held back takes effect."""
        if signal.getsignal(signal.SIGTERM) == self._hear:
            signal.signal(signal.SIGTERM, self._usual)
        self._timer.cancel()
        if self._asked:
            self._asked = False
            os.kill(self._pid, signal.SIGTERM)

    @property
    def is_failing(self) -> bool:
        """Asked at the exit."""
        return hasattr(sys, "last_value")

    def warn(self, reason: str, message: str) -> None:
        print(f"paddlecrew_state: warning: this rank {message}", file=sys.stderr)

    def _hear(self, number: int, _: Any) -> None:
        signal.signal(number, self._usual)
        if os.getpid() != self._pid:  # A loader's worker has inherited the handler.
            os.kill(os.getpid(), number)
        else:
            self._asked = True
            self._timer.start()
            self._on_stop()
