"""This pod's ports and interface."""

from __future__ import annotations

import fcntl
import random
import select
import socket
import struct
from contextlib import suppress
from typing import Iterable

# Below NodePorts and Linux's ephemeral ports, so no outgoing connection takes one before its rank listens.
_PORTS = range(20_000, 30_000)
_SIOCGIFADDR = 0x8915


class Ports:
    """Free TCP ports for one attempt. The UDP twin of each is held, to keep other agents on the host away."""

    def __init__(self, count: int, declared: Iterable[int] = ()) -> None:
        """Anyone may connect to a port that the pod has `declared`, so no rank gets one."""
        self._held: list[socket.socket] = []
        candidates = list(set(_PORTS).difference(declared))
        for port in random.sample(candidates, len(candidates)):
            if len(self._held) == count:
                return
            twin = socket.socket(type=socket.SOCK_DGRAM)
            try:
                twin.bind(("", port))
                with socket.socket() as probe:
                    probe.bind(("", port))
            except OSError:
                twin.close()
            else:
                self._held.append(twin)
        raise OSError(f"found no {count} free ports from {_PORTS.start} to {_PORTS.stop - 1}")

    @property
    def numbers(self) -> list[int]:
        return [twin.getsockname()[1] for twin in self._held]

    def release(self) -> None:
        for twin in self._held:
            twin.close()


class ActivationSocket:
    """Holds a port until someone first connects to it. That caller is turned away, and must try again."""

    def __init__(self, address: str, port: int) -> None:
        self._socket = socket.create_server((address, port), family=socket.getaddrinfo(address, port)[0][0])

    def has_caller(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def close(self) -> None:
        self._socket.close()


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
