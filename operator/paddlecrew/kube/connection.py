"""Requests to the API server as plain JSON. One Connection may serve many threads."""

import copy
import http.client
import json
import os
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from paddlecrew.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    PaddlecrewError,
    UnreachableError,
)

from .credentials import Credentials
from .kubeconfig import find_target
from .sockets import Sockets

Json = dict[str, Any]
Query = dict[str, Any]

_ANSWER_SECONDS = 60
_TRIES = 6
_PAGE = 500
_ROOTS = {"trainingjobs": "/apis/paddlecrew.io/v1"}


class ExpiredError(PaddlecrewError):
    """The server no longer has the version that a list or a watch asked for."""


_ERRORS: dict[int, type[PaddlecrewError]] = {
    400: InvalidError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    410: ExpiredError,
    413: InvalidError,
    422: InvalidError,
}


def path_of(plural: str, namespace: str = "", name: str = "") -> str:
    if {namespace, name} & {".", ".."} or "/" in namespace + name:
        raise InvalidError(f"{namespace if '/' in namespace else name or namespace!r} is not a valid name")
    scope = namespace and f"namespaces/{quote(namespace)}"
    return "/".join(filter(None, [_ROOTS.get(plural, "/api/v1"), scope, plural, quote(name)]))


def error_of(code: int, body: bytes) -> PaddlecrewError:
    """The exception for an answer that is no success."""
    try:
        message = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        message = body[:300].decode(errors="replace").strip() or f"the cluster answered {code}"
    if code == HTTPStatus.UNAUTHORIZED:
        return UnreachableError("the cluster does not accept your credentials; log in again")
    if code == HTTPStatus.FORBIDDEN and re.search(r'cannot \w+ resource .* in the namespace "[^"]+"$', message):
        message += "; check -n and --context, or ask for the role edit there"
    return _ERRORS.get(code, UnreachableError if code >= HTTPStatus.TOO_MANY_REQUESTS else PaddlecrewError)(message)


class Connection:
    def __init__(
        self, namespace: str | None = None, context: str | None = None, kubeconfig: str | os.PathLike[str] | None = None
    ) -> None:
        target = find_target(kubeconfig, context)
        self.namespace = namespace or target.namespace
        self._credentials = Credentials(target)
        self._sockets = Sockets(target.cluster, self._credentials)
        self.server, self._url = self._sockets.server, self._sockets.url

    def within(self, namespace: str) -> "Connection":
        """The same cluster, credentials and sockets, for another namespace."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def close(self) -> None:
        self._sockets.close()

    def check_namespace(self) -> None:
        """For when something is not found: a misspelt namespace looks like an empty one."""
        try:
            with suppress(ForbiddenError):
                self.request("GET", path_of("namespaces", name=self.namespace))
        except NotFoundError:
            raise NotFoundError(f"the cluster has no namespace {self.namespace}; check -n and --context") from None

    def headers(self) -> list[tuple[str, str]]:
        """What every request carries, with a token that has not expired. As kubectl does, only over TLS."""
        proof = self._credentials.current().headers if self._url.scheme == "https" else []
        return [("User-Agent", "paddlecrew"), *proof]

    def open_socket(self) -> socket.socket:
        """A new connection, past the proxy and the TLS handshake, for a protocol of the caller's own."""
        return self._sockets.open()

    def request(self, method: str, path: str, body: Json | None = None, query: Query | None = None) -> Json:
        """A PATCH is a merge patch."""
        with self.stream(method, path, body, query) as response:
            content = response.read()
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise UnreachableError(f"{self.server} does not answer as a Kubernetes API server does") from None

    def pages(self, path: str, query: Query | None = None) -> Iterator[Json]:
        more = None
        while True:
            page = self.request("GET", path, None, (query or {}) | {"limit": _PAGE, "continue": more})
            yield page
            if not (more := page["metadata"].get("continue")):
                return

    def items(self, path: str, query: Query | None = None) -> list[Json]:
        return [item for page in self.pages(path, query) for item in page["items"] or []]

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Query | None = None,
        accept: str = "application/json",
        timeout: float | None = _ANSWER_SECONDS,
    ) -> Iterator[http.client.HTTPResponse]:
        """A successful answer, to read as it comes. `timeout` bounds each silence."""
        fields = urlencode({key: value for key, value in (query or {}).items() if value is not None}, doseq=True)
        target = self._url.path + path + (f"?{fields}" if fields else "")
        renewed = False
        for tries_left in reversed(range(_TRIES)):
            with self._sockets.borrow(timeout) as line:
                try:
                    response = self._send(line, method, target, body, accept)
                except (ConnectionError, ssl.SSLEOFError):
                    # The server may have just closed a connection that we kept. Only a read is safe to repeat.
                    if method != "GET":
                        raise
                    line.close()
                    line.sock = self.open_socket()
                    line.sock.settimeout(timeout)
                    response = self._send(line, method, target, body, accept)
                if response.status < HTTPStatus.MULTIPLE_CHOICES:
                    with response:
                        yield response
                        if not response.isclosed():
                            line.close()
                    return
                error = error_of(response.status, response.read())
            if response.status == HTTPStatus.UNAUTHORIZED and not renewed:
                renewed = True
                self._credentials.forget()
                self.close()
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS and tries_left:
                pause = response.getheader("Retry-After", "")
                time.sleep(min(int(pause), 10) if pause.isdigit() else 1)
            else:
                break
        raise error

    def _send(
        self, line: http.client.HTTPConnection, method: str, target: str, body: Json | None, accept: str
    ) -> http.client.HTTPResponse:
        content = b"" if body is None else json.dumps(body).encode()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        line.putrequest(method, target, skip_host=True)
        own = [
            ("Host", self._url.netloc),
            ("Accept", accept),
            ("Content-Type", kind),
            ("Content-Length", str(len(content))),
        ]
        for name, value in own + self.headers():
            line.putheader(name, value)
        line.endheaders(content)
        return line.getresponse()
