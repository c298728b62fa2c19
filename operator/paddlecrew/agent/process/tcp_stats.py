"""How much a process has sent over TCP, which /proc does not count among its writes."""

from __future__ import annotations

import socket
import stat
import struct
from contextlib import suppress
from typing import Iterator

from .procfs import Process, open_files

# From linux/netlink.h, sock_diag.h, inet_diag.h and tcp.h.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _INFO = 4, 20, 0x301, 2
_HEADER, _INODE_AT, _ATTRIBUTES_AT, _BYTES_ACKED_AT = struct.Struct("=IHHII"), 68, 72, 120


def bytes_sent(processes: list[Process]) -> dict[int, int]:
    """By the inode of each of their sockets. Empty where the kernel does not tell."""
    names = [name for process in processes for name, _ in open_files(process, stat.S_IRUSR)]
    own = {int(name[8:-1]) for name in names if name.startswith("socket:[")}
    sent = {}
    for family in (socket.AF_INET, socket.AF_INET6) if own else ():
        with suppress(OSError, struct.error):
            sent.update({inode: count for inode, count in _dump(family) if inode in own})
    return sent


def _dump(family: int) -> Iterator[tuple[int, int]]:
    request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), 0xFFFFFFFF)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 1, 0) + request)
        while True:
            for kind, message in _records(kernel.recv(2**16), _HEADER):
                if kind != _BY_FAMILY:
                    return
                attributes = dict(_records(message[_ATTRIBUTES_AT:], struct.Struct("=HH")))
                if _INFO in attributes:
                    (inode,), (count,) = (
                        struct.unpack_from("=I", message, _INODE_AT),
                        struct.unpack_from("=Q", attributes[_INFO], _BYTES_ACKED_AT),
                    )
                    yield inode, count


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Each starts with its length and its kind, at a multiple of four bytes."""
    at = 0
    while at < len(data):
        length, kind, *_ = header.unpack_from(data, at)
        yield kind, data[at + header.size : at + length]
        at += max(header.size, (length + 3) // 4 * 4)
