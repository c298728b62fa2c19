"""How long to wait for the processes that a command leaves running, when none of them is known to train."""

from __future__ import annotations

import math
import socket
import stat
import struct
from contextlib import suppress
from typing import Collection, Iterator

from paddlecrew.agent.logs.output import say

from .activity import BULK_BYTES_A_SECOND, BUSY_SHARE_OF_A_CORE
from .procfs import Process, bytes_read, bytes_written, open_files

_GRACE_SECONDS = 60.0
# Between the files of an upload.
_GAP_SECONDS = 5
# A monitor prints for ever without doing anything, so a trickle alone counts only for this many periods.
_PERIODS_OF_A_TRICKLE = 10
# From linux/netlink.h, sock_diag.h, inet_diag.h and tcp.h.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _INFO = 4, 20, 0x301, 2
_HEADER, _INODE_AT, _ATTRIBUTES_AT, _BYTES_ACKED_AT = struct.Struct("=IHHII"), 68, 72, 120


def grace_seconds(environment: dict[str, str]) -> float:
    return seconds_in(environment, "PADDLECREW_IDLE_SECONDS", _GRACE_SECONDS)


def seconds_in(environment: dict[str, str], name: str, default: float) -> float:
    try:
        seconds = float(environment.get(name, default))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        say(f"{name} is no number of seconds; using {default:.0f}")
    return seconds if seconds >= 0 else default


class BackgroundProcesses:
    def __init__(self, grace: float, now: float) -> None:
        self._grace, self._sampled_at = grace, -math.inf
        # When they last worked, sent or wrote in bulk, and did anything at all.
        self._worked_at = self._uploaded_at = self._did_io_at = now
        self._totals: dict[int, tuple[float, int, int]] = {}
        self._sent: dict[int, int] = {}

    def restart_grace(self, at: float) -> None:
        self._worked_at = max(self._worked_at, at)

    def are_idle(self, processes: list[Process], awaited: Collection[int], now: float) -> bool:
        """Those that are `awaited` may yet train, so all their work counts. Of the others, only an upload does."""
        # CPU time comes in ticks of 10 ms, too coarse for shorter samples.
        if now - self._sampled_at >= 1:
            self._sample(processes, awaited, now)
        since_work = self._sampled_at - self._worked_at
        return (
            since_work > self._grace
            and self._sampled_at - self._uploaded_at >= min(_GAP_SECONDS, self._grace + 1)
            and (self._sampled_at - self._did_io_at > self._grace or since_work > self._grace * _PERIODS_OF_A_TRICKLE)
        )

    def _sample(self, processes: list[Process], awaited: Collection[int], now: float) -> None:
        before, sent_before, seconds = self._totals, self._sent, now - self._sampled_at
        self._totals = {each.pid: (each.cpu_seconds, bytes_read(each), bytes_written(each)) for each in processes}
        self._sent, self._sampled_at = bytes_sent(processes), now
        if seconds == math.inf:
            return
        changes = {
            pid: [new - old for new, old in zip(totals, before.get(pid, (0, 0, 0)))]
            for pid, totals in self._totals.items()
        }
        sent = sum(total - sent_before.get(socket, 0) for socket, total in self._sent.items())
        bulk = seconds * BULK_BYTES_A_SECOND
        if sum(written for _, _, written in changes.values()) + sent > bulk:
            self._uploaded_at = now
        cpu, read, written = (sum(changes[pid][column] for pid in changes if pid in awaited) for column in range(3))
        moved = read + written + (sent if awaited else 0)
        if cpu > seconds * BUSY_SHARE_OF_A_CORE or moved > bulk:
            self._worked_at = now
        if moved:
            self._did_io_at = now


def bytes_sent(processes: list[Process]) -> dict[int, int]:
    """Over TCP, which /proc does not count among writes. By each socket's inode; empty if the kernel does not tell."""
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
                    (inode,) = struct.unpack_from("=I", message, _INODE_AT)
                    (count,) = struct.unpack_from("=Q", attributes[_INFO], _BYTES_ACKED_AT)
                    yield inode, count


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Each starts with its length and its kind, at a multiple of four bytes."""
    at = 0
    while at < len(data):
        length, kind, *_ = header.unpack_from(data, at)
        yield kind, data[at + header.size : at + length]
        at += max(header.size, (length + 3) // 4 * 4)
