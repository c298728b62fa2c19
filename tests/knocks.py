"""Makes a loopback address look to a spare like that of a dead node."""

import socket
from contextlib import ExitStack, suppress

from paddlecrew.agent.environment.network import KNOCK_PORT


def drop_knocks(address: str, until_closed: ExitStack) -> None:
    """The kernel ignores callers at a port whose backlog is full."""
    with suppress(OSError):  # It has been done for this address already, or a knock has filled the backlog.
        until_closed.enter_context(socket.create_server((address, KNOCK_PORT), backlog=0))
        until_closed.enter_context(socket.create_connection((address, KNOCK_PORT), timeout=0.1))
