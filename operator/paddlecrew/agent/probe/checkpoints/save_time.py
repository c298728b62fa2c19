"""Tells the agent for how long a save has held the training up."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from time import monotonic
from typing import Iterator

from ..events import emit
from ..training.steps import steps

_timing = False


@contextmanager
def timed_save() -> Iterator[None]:
    """A save in another thread, or in a loader's worker, holds nothing up. One inside another is timed with that."""
    global _timing
    if _timing or not steps.taken or threading.current_thread() is not threading.main_thread():
        yield
        return
    _timing, began = True, monotonic()
    try:
        yield
    finally:
        _timing = False
    emit("save_time", began=began, ended=monotonic())
