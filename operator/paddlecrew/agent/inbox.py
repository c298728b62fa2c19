"""The queue on which the agent's loop waits. Other threads and signal handlers may fill it."""

from __future__ import annotations

import os
import select
from collections import deque
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Inbox(Generic[Item]):
    """A Queue can deadlock in a signal handler, and a SimpleQueue waits for ever if one outlasts its timeout."""

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self._ringing, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def put(self, item: Item) -> None:
        self._items.append(item)
        self.wake()

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b".")

    def is_empty(self) -> bool:
        return not self._items

    def get(self, timeout: float) -> Item | None:
        """None if it was only woken, or the time is up."""
        if not self._items:
            bell = select.poll()
            bell.register(self._ringing, select.POLLIN)
            bell.poll(timeout * 1000)
        with suppress(BlockingIOError):
            os.read(self._ringing, 2**16)
        return self._items.popleft() if self._items else None
