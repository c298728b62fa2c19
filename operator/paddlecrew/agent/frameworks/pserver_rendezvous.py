"""The key-value store where parameter-server trainers meet for their barriers.

Paddle would host it in pserver 0, which then sleeps 5 s and opens its port only after every trainer has joined.
"""

from __future__ import annotations

import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# Gloo stores an address of some hundred bytes for each pair of trainers.
_MAX_VALUE = 2**16
_MAX_TOTAL = 2**27


class Rendezvous(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: str, port: int) -> None:
        super().__init__((address, port), _Handler)
        self.values: dict[str, bytes] = {}
        self.received = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        # shutdown() waits out a polling interval, which a restart should not.
        threading.Thread(target=self._close, daemon=True).start()

    def _close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Rendezvous
    timeout = 30

    def do_PUT(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > _MAX_VALUE or self.server.received > _MAX_TOTAL:
            self._answer(413)
            return
        self.server.received += int(length) + len(self.path)
        self.server.values[self.path] = self.rfile.read(int(length))
        self._answer(200)

    def do_GET(self) -> None:
        value = self.server.values.get(self.path)
        self._answer(404 if value is None else 200, value or b"")

    def do_DELETE(self) -> None:
        # A trainer that is done deletes keys that the others still need.
        self._answer(200)

    def _answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
