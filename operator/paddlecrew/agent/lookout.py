"""A spare's watch over the nodes of the running gang.

It knocks at a port where nobody listens. The refusal comes from the other pod's kernel, so it shows that the node is up
however busy its processes are, and whatever they wait for.
"""

from __future__ import annotations

import errno
import socket
import threading
import time
from contextlib import ExitStack, suppress
from typing import Iterable

from .environment.network import KNOCK_PORT

_ROUND_SECONDS = 1
# Rounds are counted and not timed, so that a pause of this agent is nobody else's silence.
_MISSES = 3
_ANSWERS = (0, errno.EISCONN, errno.ECONNREFUSED)


class Lookout:
    def __init__(self) -> None:
        self._addresses: list[str] = []
        # Only of those that have answered before, since a firewall may drop all knocks.
        self._misses: dict[str, int] = {}
        self._thread = threading.Thread(target=self._knock_for_ever, daemon=True)

    def watch(self, addresses: list[str]) -> None:
        self._addresses = addresses
        if addresses and not self._thread.ident:
            self._thread.start()

    @property
    def out_of_reach(self) -> list[str]:
        return [address for address in self._addresses if self._misses.get(address, 0) >= _MISSES]

    def _knock_for_ever(self) -> None:
        while True:
            answers, before = _knock(self._addresses), self._misses
            self._misses = {
                address: 0 if answered else before[address] + 1
                for address, answered in answers.items()
                if answered or address in before
            }


def _knock(addresses: Iterable[str]) -> dict[str, bool]:
    """Whether each has answered. One that could not be asked, as for want of a socket, is left out."""
    with ExitStack() as stack:
        calls = {}
        for address in addresses:
            with suppress(OSError):
                line = stack.enter_context(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
                line.setblocking(False)
                calls[address] = line, line.connect_ex((address, KNOCK_PORT))
        time.sleep(_ROUND_SECONDS)
        # Connecting again tells how the first try has ended.
        return {
            address: first in _ANSWERS or line.connect_ex((address, KNOCK_PORT)) in _ANSWERS
            for address, (line, first) in calls.items()
        }
