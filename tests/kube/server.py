"""A TLS server on loopback that answers as the test says: for what a real API server does only rarely."""

import base64
import copy
import json
import select
import socket
import socketserver
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

AUTHORITY = trustme.CA()
_CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1", "api.example.com")


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


def serving(server):
    server.daemon_threads, server.handle_error = True, lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        self.certificate = self.connection.getpeercert()
        self.server.seen.append(copy.copy(self))
        code, body = self.server.answers.pop(0) if self.server.answers else (200, {})
        if code is None:
            self.close_connection = True
            return
        if callable(body):
            body(self)
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.seen, self.answers = folder, [], []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        _CERTIFICATE.configure_cert(context)
        AUTHORITY.configure_trust(context)
        context.verify_mode = ssl.CERT_OPTIONAL
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def kubeconfig(self, user=None, **cluster):
        own = {
            "server": f"https://127.0.0.1:{self.server_port}",
            "certificate-authority-data": encoded(AUTHORITY.cert_pem),
        }
        config = {
            "clusters": [
                {"name": "c", "cluster": own | {key.replace("_", "-"): value for key, value in cluster.items()}}
            ],
            "users": [{"name": "u", "user": user or {}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (self.folder / "config").write_text(json.dumps(config))
        return self.folder / "config"

    def tokens(self):
        return [request.headers["Authorization"].removeprefix("Bearer ") for request in self.seen]


class Proxy(socketserver.BaseRequestHandler):
    """Speaks HTTP or SOCKS, notes what it was told, and connects every client to `server.target`."""

    def reply(self, answer):
        self.request.sendall(answer)

    def handle(self):
        near = self.request
        self.server.told = near.recv(4096)
        if self.server.told.startswith(b"CONNECT"):
            self.reply(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            for answer in (b"\5\2", b"\1\0"):
                self.reply(answer)
                self.server.told += near.recv(4096)
            self.reply(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.target) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                (far if source is near else near).sendall(data)


class TricklingProxy(Proxy):
    """Its replies arrive a byte at a time."""

    def reply(self, answer):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in answer:
            self.request.sendall(bytes([byte]))
            time.sleep(0.005)
