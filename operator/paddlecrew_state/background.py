"""Work on the volume, which may take far longer than peers will wait in one collective."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future, wait
from typing import Callable, TypeVar

from .frameworks import Framework

T = TypeVar("T")
_POLL_SECONDS = 0.5


def start(work: Callable[[], T]) -> Future[T]:
    """In a daemon thread, unlike an executor's, so that a hung volume keeps no crashed rank alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="paddlecrew_state", daemon=True).start()
    return future


def wait_for_all(framework: Framework, future: Future[T]) -> None:
    """Paddle's gloo aborts a rank that has waited for 30 s."""
    while True:
        began = time.monotonic()
        wait([future], _POLL_SECONDS)
        if all(framework.gather(future.done())):
            return
        time.sleep(max(0, 0.01 - (time.monotonic() - began)))


def on_all(framework: Framework, work: Callable[[], T]) -> T:
    future = start(work)
    wait_for_all(framework, future)
    return future.result()
