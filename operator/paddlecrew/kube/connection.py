"""The SDK's requests to the API server, over urllib3. One Connection may serve many threads."""

import copy
import json
import os
import re
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException
from itertools import count
from urllib.parse import urlencode, urlsplit

from urllib3 import BaseHTTPResponse, HTTPHeaderDict, ProxyManager, Timeout
from urllib3.exceptions import HTTPError, InsecureRequestWarning, ProtocolError, ProxyError, SSLError

from paddlecrew.errors import ForbiddenError, NotFoundError, PaddlecrewError, UnreachableError

from .api import Json, Query, content_type, error_of, page_query, parse_answer, path_of, retry_pause
from .credentials import Credentials
from .kubeconfig import find_target
from .proxies import pool_manager, port_of, proxy_for

_CONNECT_SECONDS, _ANSWER_SECONDS = 15, 60


def refusal(code: int, body: bytes) -> PaddlecrewError:
    """As `error_of`, with advice for a user who has a kubeconfig."""
    error = error_of(code, body)
    if code == HTTPStatus.UNAUTHORIZED:
        error.args = ("the cluster does not accept your credentials; log in again",)
    elif code == HTTPStatus.FORBIDDEN and re.search(r'cannot \w+ resource .* in the namespace "[^"]+"$', str(error)):
        error.args = (f"{error}; check -n and --context, or ask for the role edit there",)
    return error


class Connection:
    def __init__(
        self, namespace: str | None = None, context: str | None = None, kubeconfig: str | os.PathLike[str] | None = None
    ) -> None:
        target = find_target(kubeconfig, context)
        self.namespace = namespace or target.namespace
        self._credentials = Credentials(target)
        address = str(target.cluster.get("server") or "")
        self.server = (address if "://" in address else f"https://{address}").rstrip("/")
        try:
            self._url = urlsplit(self.server)
            if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.port == 0:
                raise ValueError(f"{address!r} is no server address")
            proxy = proxy_for(self._url, target.cluster.get("proxy-url"))
            self._pools = pool_manager(proxy, target.cluster.get("tls-server-name"), _CONNECT_SECONDS)
        except ValueError as error:
            raise UnreachableError(f"the kubeconfig's cluster is wrong: {error}") from None
        if target.cluster.get("insecure-skip-tls-verify"):
            warnings.filterwarnings("ignore", category=InsecureRequestWarning)

    def within(self, namespace: str) -> "Connection":
        """The same cluster, credentials and sockets, for another namespace."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def close(self) -> None:
        self._pools.clear()

    def check_namespace(self) -> None:
        """For when something is not found: a misspelt namespace looks like an empty one."""
        try:
            with suppress(ForbiddenError):
                self.request("GET", path_of("namespaces", name=self.namespace))
        except NotFoundError:
            raise NotFoundError(f"the cluster has no namespace {self.namespace}; check -n and --context") from None

    def authenticate(self) -> list[tuple[str, str]]:
        """Puts the current certificate to use, and returns the headers. As in kubectl, a token goes only over TLS."""
        identity = self._credentials.current()
        # The context is part of a pool's key, so a new certificate gets new connections.
        self._pools.connection_pool_kw["ssl_context"] = identity.tls
        return [("User-Agent", "paddlecrew"), *(identity.headers if self._url.scheme == "https" else [])]

    def open_socket(self) -> socket.socket:
        """After `authenticate`, a socket that is past the proxy and the TLS handshake, for a WebSocket."""
        with self._reaching():
            # urllib3 has no public way to take a connection out of a pool.
            own = self._pools.connection_from_url(self.server)._new_conn()
            if isinstance(self._pools, ProxyManager):
                own.set_tunnel(self._url.hostname or "", port_of(self._url), self._pools.proxy_headers)
            own.connect()
        opened: socket.socket = own.sock  # type: ignore[attr-defined]
        return opened

    def request(self, method: str, path: str, body: Json | None = None, query: Query | None = None) -> Json:
        """A PATCH is a merge patch."""
        with self.stream(method, path, body, query) as response:
            return parse_answer(self.server, response.read())

    def pages(self, path: str, query: Query | None = None) -> Iterator[Json]:
        page = None
        while asked := page_query(query or {}, page):
            yield (page := self.request("GET", path, None, asked))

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
        timeout: float = _ANSWER_SECONDS,
    ) -> Iterator[BaseHTTPResponse]:
        """A successful answer, to read as it comes. `timeout` bounds each silence."""
        fields = urlencode({key: value for key, value in (query or {}).items() if value is not None}, doseq=True)
        url = self.server + path + (f"?{fields}" if fields else "")
        with self._reaching(), self._send_until_answered(method, url, body, accept, timeout) as response:
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise refusal(response.status, response.read())
            yield response

    def _send_until_answered(
        self, method: str, url: str, body: Json | None, accept: str, timeout: float
    ) -> BaseHTTPResponse:
        may_repeat, may_renew = method == "GET", True
        for tries in count(1):
            try:
                response = self._pools.urlopen(
                    method,
                    url,
                    body=None if body is None else json.dumps(body).encode(),
                    headers=self._headers(method, accept),
                    timeout=Timeout(connect=_CONNECT_SECONDS, read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
            except (ProtocolError, SSLError, ProxyError) as error:
                # The server may have just closed a connection that we kept. Only a read is safe to repeat.
                # Behind a proxy, urllib3 takes that for a failure to reach the proxy.
                if not may_repeat or (isinstance(error, ProxyError) and not isinstance(error.original_error, OSError)):
                    raise
                may_repeat = False
                continue
            pause = retry_pause(response.status, response.headers.get("Retry-After", ""), tries)
            if response.status == HTTPStatus.UNAUTHORIZED and may_renew:
                may_renew = False
                self._credentials.forget()
            elif pause is None:
                break
            response.drain_conn()
            time.sleep(pause or 0)
        return response

    def _headers(self, method: str, accept: str) -> HTTPHeaderDict:
        return HTTPHeaderDict([("Accept", accept), ("Content-Type", content_type(method)), *self.authenticate()])

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except PaddlecrewError:
            raise
        except (OSError, HTTPError, HTTPException) as error:
            # urllib3 wraps the cause in several layers, whose texts show its own objects.
            root: BaseException = error
            while isinstance(root, HTTPError) and root.__context__:
                root = root.__context__
            cause = getattr(root, "verify_message", None) or getattr(root, "strerror", None) or str(root)
            raise UnreachableError(
                f"cannot reach the cluster at {self.server}: {cause}; check your network, and --context"
            ) from error
