"""The agent's part in parameter-server mode: whether a pserver has opened its port, and where the trainers meet."""

from __future__ import annotations

import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from paddlecrew.agent.environment.network import is_listening
from paddlecrew.protocol.messages import Diagnosis

from .rank_info import RankInfo

# Less than the operator's patience, after which it would restart the job.
_LISTEN_SECONDS = 540
# Gloo stores an address of some hundred bytes for each pair of trainers.
_MAX_VALUE = 2**16
_MAX_TOTAL = 2**27


class PserverReadiness:
    def __init__(self, info: RankInfo, environment: dict[str, str], now: float) -> None:
        self._info, self._started_at = info, now
        # Set where a pserver's command may know nothing of pservers, and train instead. It must not be run again then.
        self._advice = environment.get("PADDLECREW_PSERVER_ADVICE")
        self.opened = False

    @property
    def awaited(self) -> bool:
        return self._info.settings.traits.serves and not self.opened

    def poll(self, now: float) -> Diagnosis | None:
        if self.awaited:
            self.opened = is_listening(self._info.pod.address, self._info.port)
        if self.awaited and self._advice and now - self._started_at > _LISTEN_SECONDS:
            return _no_server(f"has started no server in {_LISTEN_SECONDS // 60} minutes", self._advice)
        return None

    def judge_exit(self, code: int, own: Diagnosis | None) -> Diagnosis | None:
        if self.awaited and self._advice and not own and code < 128:
            return _no_server(f"exited with code {code} and started no server", self._advice)
        if self.awaited and not code:
            hint = "its command must start a server when TRAINING_ROLE is PSERVER, or remove spec.pserver"
            return _no_server("exited without listening on its port", hint)
        return None


def _no_server(what: str, advice: str) -> Diagnosis:
    return Diagnosis("PserverNeverListened", f"{what}; {advice}", retry=False)


class Rendezvous(ThreadingTCPServer):
    """The key-value store where the trainers meet for their barriers.

    Paddle would host it in pserver 0, which then sleeps 5 s and opens its port only after every trainer has joined.
    """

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
