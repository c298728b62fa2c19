"""Serves the pages on loopback, and only to whoever has the address that was printed."""

import logging
import re
import secrets
import threading
from contextlib import suppress
from contextvars import ContextVar
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs

from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError, InvalidError, NotFoundError, PaddlecrewError
from paddlecrew.names import DEFAULT_CLAIM

from .pages import PAGES, Request, render

_LOOPBACK = "127.0.0.1"
# With any port, for an SSH tunnel. Another name is that of a site which has pointed its DNS record here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_STATIC = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_CODES = {
    InvalidError: HTTPStatus.BAD_REQUEST,
    ForbiddenError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_log = logging.getLogger("paddlecrew")
_notes: ContextVar[list[str]] = ContextVar("notes")


def _note_on_page(record: logging.LogRecord) -> bool:
    """The SDK's warnings belong beside what they are about, and would fill the terminal with each refresh."""
    if (notes := _notes.get(None)) is not None:
        notes.append(record.getMessage())
    return notes is None


class _Server(ThreadingHTTPServer):
    def __init__(self, client: Client, claim: str, port: int) -> None:
        self.client, self.claim = client, claim
        # In the path and not in a cookie, which a browser would give to every other port of this machine.
        self.root = f"/{secrets.token_urlsafe(16)}/"
        client.connection  # noqa: B018 (a bad kubeconfig is told at once)
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InvalidError(f"cannot listen on port {port}: {error.strerror}") from None
        _log.addFilter(_note_on_page)


class Dashboard:
    """Serves at `address`, in the background, until it is closed."""

    def __init__(self, client: Client, claim: str = DEFAULT_CLAIM, port: int = 0) -> None:
        self._server = _Server(client, claim, port)
        self.address = f"http://{_LOOPBACK}:{self._server.server_port}{self._server.root}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> "Dashboard":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        root, name = path[: len(self.server.root)], path[len(self.server.root) :]
        has_secret = secrets.compare_digest(root.encode(), self.server.root.encode())
        if not has_secret or not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._answer(HTTPStatus.FORBIDDEN, "text/plain", "Open the whole address that the command has printed.\n")
        elif name in _STATIC:
            self._answer(HTTPStatus.OK, _STATIC[name], (files(__package__) / "static" / name).read_text("utf-8"))
        else:
            request = Request(self.server.client, self.server.claim, parse_qs(query), [])
            _notes.set(request.notes)
            code, text = _page(name, request)
            self._answer(code, "text/html", text)

    def _answer(self, code: int, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # The reader has gone to another page.
            self.send_response(code)
            for name, value in (own | _HEADERS).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Each line would repeat the secret."""


def _page(name: str, request: Request) -> tuple[int, str]:
    try:
        if name not in PAGES:
            raise NotFoundError(f"there is no page {name}")
        return HTTPStatus.OK, PAGES[name](request)
    except PaddlecrewError as error:
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), HTTPStatus.BAD_GATEWAY)
        return code, render("problem", request, problem=str(error))
