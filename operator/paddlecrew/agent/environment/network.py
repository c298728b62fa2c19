"""This pod's ports and interface."""

from __future__ import annotations

import fcntl
import random
import socket
import struct
from contextlib import suppress
from typing import Iterable

# Below NodePorts and Linux's ephemeral ports, so no outgoing connection takes one before its rank listens.
_PORTS = range(20_000, 29_999)
# No rank gets it. It is next to theirs, so that a firewall between nodes lets it pass.
KNOCK_PORT = _PORTS.stop
_SIOCGIFADDR = 0x8915


def reserve_ports(count: int, declared: Iterable[int]) -> dict[int, socket.socket]:
    """Free TCP ports, each with its UDP twin, which keeps other agents on the host away until it is closed.

    Anyone may connect to a port that the pod has `declared`, so no rank gets one.
    """
    twins = {}
    candidates = list(set(_PORTS).difference(declared))
    for port in random.sample(candidates, len(candidates)):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(("", port))
            with socket.socket() as probe:
                probe.bind(("", port))
            twins[port] = twin
        except OSError:
            twin.close()
        if len(twins) == count:
            return twins
    raise OSError(f"found no {count} free ports from {_PORTS.start} to {_PORTS.stop - 1}")


def is_listening(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), timeout=0.2):
        return True
    return False


def interface_of(address: str) -> str | None:
    if address.startswith("127."):
        return "lo"
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address:
                    return name
    return None
