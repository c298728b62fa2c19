"""A relay on loopback that makes a server seem far away. Not every kernel has netem."""

import contextlib
import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator

# Linux lets a connection have about 4 MiB under way.
_PIECE, _PIECES_UNDER_WAY = 2**18, 16


@contextlib.contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """Yields the relay's own port."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            time.sleep(round_trip)  # TCP's own handshake.
            with socket.create_connection(("127.0.0.1", port)) as server:
                back = threading.Thread(target=_carry, args=(server, self.request, round_trip / 2))
                back.start()
                _carry(self.request, server, round_trip / 2)
                back.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def _carry(source: socket.socket, dest: socket.socket, seconds: float) -> None:
    dest.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    pieces: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    window, under_way = threading.Condition(), 0

    def deliver() -> None:
        nonlocal under_way
        while True:
            due, piece = pieces.get()
            time.sleep(max(0, due - time.monotonic()))
            with contextlib.suppress(OSError):
                dest.sendall(piece) if piece else dest.shutdown(socket.SHUT_WR)
            if not piece:
                return
            with window:
                under_way -= len(piece)
                window.notify()

    delivery = threading.Thread(target=deliver)
    delivery.start()
    with contextlib.suppress(OSError):
        while piece := source.recv(_PIECE):
            with window:
                while under_way >= _PIECE * _PIECES_UNDER_WAY:
                    window.wait()
                under_way += len(piece)
            pieces.put((time.monotonic() + seconds, piece))
    pieces.put((time.monotonic() + seconds, b""))
    delivery.join()
