"""Connections to the API server: opened past the proxy and the TLS handshake, and kept for the next request."""

import http.client
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from paddlecrew.errors import PaddlecrewError, UnreachableError

from .credentials import Credentials
from .kubeconfig import Entry
from .proxies import dial, proxy_for

_CONNECT_SECONDS = 15
# A balancer may drop a connection that is idle for longer, without a word.
_IDLE_SECONDS = 5


class Sockets:
    def __init__(self, cluster: Entry, credentials: Credentials) -> None:
        address = str(cluster.get("server") or "")
        self.server = (address if "://" in address else f"https://{address}").rstrip("/")
        try:
            self.url = urlsplit(self.server)
            if self.url.scheme not in ("http", "https") or not self.url.hostname or self.url.port == 0:
                raise ValueError(f"{address!r} is no server address")
            self._proxy = proxy_for(self.url, cluster.get("proxy-url"))
        except ValueError as error:
            raise UnreachableError(f"the kubeconfig's cluster is wrong: {error}") from None
        self._server_name = cluster.get("tls-server-name") or self.url.hostname
        self._credentials = credentials
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def open(self) -> socket.socket:
        tls = self._credentials.current().tls
        with self._reaching():
            plain = dial(self.url, self._proxy, _CONNECT_SECONDS)
            return tls.wrap_socket(plain, server_hostname=self._server_name) if self.url.scheme == "https" else plain

    @contextmanager
    def borrow(self, timeout: float | None) -> Iterator[http.client.HTTPConnection]:
        """A fault of the network in the block becomes an UnreachableError."""
        try:
            line, since = self._idle.pop()
            if time.monotonic() - since > _IDLE_SECONDS:
                line.close()
        except IndexError:
            line = http.client.HTTPConnection(self.url.hostname or "")
            line.auto_open = False
        line.sock = line.sock or self.open()
        line.sock.settimeout(timeout)
        try:
            with self._reaching():
                yield line
        except BaseException:
            line.close()
            raise
        self._idle.append((line, time.monotonic()))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except PaddlecrewError:
            raise
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
            raise UnreachableError(
                f"cannot reach the cluster at {self.server}: {cause}; check your network, and --context"
            ) from error
