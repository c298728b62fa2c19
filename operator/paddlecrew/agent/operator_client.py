"""The agent's line to the operator: one long poll at a time, cut short when there is news."""

from __future__ import annotations

import http.client
import json
import random
import socket
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Callable
from urllib.parse import urlsplit

from paddlecrew.protocol.messages import PACE_HEADER, PATH, Envelope, Orders, Pace, Report
from paddlecrew.protocol.settings import Identity

from .logs.output import say
from .storage.health import VolumeWatch

_CONNECT_SECONDS = 3
# As long as a standby waits for a dead operator's Lease.
_DEAD_SECONDS = 10
_LONGEST_PAUSE = 2
_HUNG_SECONDS = 120
_STOP_SECONDS = 30


def _enable_keepalive(line: socket.socket) -> None:
    """A dead node closes no connection, and a poll may be held for half a minute. So the kernel keeps asking."""
    options = {"TCP_KEEPIDLE": _DEAD_SECONDS // 2, "TCP_KEEPINTVL": 1, "TCP_USER_TIMEOUT": _DEAD_SECONDS * 1000}
    # Where the system lacks one, the poll's own time limit remains.
    with suppress(AttributeError, OSError):
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class OperatorClient:
    """Works in a thread of its own, so that the heartbeat outlasts a hung volume."""

    def __init__(
        self, identity: Identity, report: Report, deliver: Callable[[Orders], None], volume: VolumeWatch
    ) -> None:
        self._identity, self._report, self._deliver = identity, report, deliver
        self._volume = volume
        # http.client knows nothing of HTTP_PROXY, which would capture these requests.
        self._connection = http.client.HTTPConnection(urlsplit(identity.url).netloc, timeout=_CONNECT_SECONDS)
        self._changed = threading.Condition()
        self._waiting: socket.socket | None = None
        self._news = False
        self._published_at = self._answered_at = time.monotonic()
        self._answered: Report | None = None
        self._sequence, self._following = 0, ""
        self.pace = Pace()
        threading.Thread(target=self._poll_for_ever, daemon=True).start()

    def publish(self, report: Report, urgent: bool) -> None:
        """What is not urgent goes with the next heartbeat."""
        with self._changed:
            self._report, self._published_at = report, time.monotonic()
            if urgent:
                self._news = True
                self._hang_up()

    @property
    def is_in_touch(self) -> bool:
        return time.monotonic() - self._answered_at < self.pace.hold + _CONNECT_SECONDS

    def wait_until_delivered(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._answered == self._report, timeout)

    def _hang_up(self) -> None:
        if self._waiting:
            with suppress(OSError):
                self._waiting.shutdown(socket.SHUT_RDWR)

    def _poll_for_ever(self) -> None:
        pause, complained = 0.05, False
        while True:
            try:
                self._poll()
            except (OSError, http.client.HTTPException, ValueError) as error:
                self._connection.close()
                if self._news:
                    continue
                if not complained and pause == _LONGEST_PAUSE:
                    complained = True
                    say(f"cannot reach the operator at {self._identity.url} ({error}); ranks go on, and so do retries")
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                if complained:
                    say("reached the operator again")
                pause, complained = 0.05, False

    def _poll(self) -> None:
        with self._changed:
            report, self._news = self._report, False
        # The main thread publishes at least once a second, unless it hangs on the volume.
        if time.monotonic() - self._published_at > (
            _STOP_SECONDS if self._following.startswith("stop") else _HUNG_SECONDS
        ):
            report = replace(report, state="stuck")
        self._sequence += 1
        # The token is read each time, because it rotates.
        headers = {"Authorization": f"Bearer {Path(self._identity.token_file).read_text().strip()}"}
        if not self._connection.sock:
            self._connection.connect()
            _enable_keepalive(self._connection.sock)
        self._connection.sock.settimeout(self.pace.hold + 5)
        told = replace(report, volume_hangs=self._volume.hangs)
        envelope = Envelope(told, self._sequence, time.monotonic(), self._following, self.pace.hold)
        self._connection.request("POST", PATH, json.dumps(asdict(envelope)).encode(), headers)
        with self._changed:
            self._waiting = self._connection.sock
            if self._news:
                self._hang_up()
        try:
            response = self._connection.getresponse()
            body = response.read()
        finally:
            with self._changed:
                self._waiting = None
        if response.status not in (200, 204):
            raise http.client.HTTPException(f"{response.status} {body[:200].decode(errors='replace')}")
        self.pace = Pace.decode(response.getheader(PACE_HEADER, ""))
        if body:
            orders = Orders.decode(body)
            self._following = orders.key
            self._deliver(orders)
        with self._changed:
            self._answered, self._answered_at = report, time.monotonic()
            self._changed.notify_all()
        if self._news:
            # A hang-up that came after the answer has spoilt the connection.
            self._connection.close()
