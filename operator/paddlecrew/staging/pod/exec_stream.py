"""A command in a pod, as a byte stream: what `kubectl exec -i` does, over a WebSocket."""

import contextlib
import json
import select
import ssl
import struct
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

import websocket

from paddlecrew.kube.connection import Connection, error_of, path_of
from paddlecrew.staging.remote.errors import BrokenStreamError
from paddlecrew.staging.remote.wire import SILENCE_SECONDS, Bytes

_PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
_STDIN, _STDOUT, _STDERR, _RESULT = b"\0", b"\1", b"\2", b"\3"
_CONNECT_SECONDS = 30
# Eight of them hold a block and its header. Larger ones cost the node more.
_MESSAGE = (128 << 10) + 16
# A whole binary message with a 64-bit length, and a mask of zeros.
_LONG_HEADER = struct.Struct(">2sQ4x")
_LONG_START, _SHORTEST_LONG = b"\x82\xff", 1 << 16
_START = _LONG_HEADER.size + len(_STDIN)


class Exec:
    def __init__(self, connection: Connection, pod: str, container: str, command: Sequence[str]) -> None:
        query = {"container": container, "command": command, "stdin": "true", "stdout": "true", "stderr": "true"}
        url = f"ws{connection.server[4:]}{path_of('pods', connection.namespace, pod)}/exec?{urlencode(query, True)}"
        headers = [f"{name}: {value}" for name, value in connection.headers()]
        self._output, self._complaint = memoryview(b""), b""
        self._message = memoryview(bytearray(_LONG_HEADER.size) + _STDIN + bytes(_MESSAGE))
        self._socket = connection.open_socket()
        self._socket.settimeout(_CONNECT_SECONDS)
        self._web = websocket.WebSocket(skip_utf8_validation=True)
        with self._breaking():
            try:
                self._web.connect(  # type: ignore[no-untyped-call]
                    url,
                    socket=self._socket,
                    header=headers,
                    subprotocols=_PROTOCOLS,
                    suppress_origin=True,
                    redirect_limit=0,
                )
            except websocket.WebSocketBadStatusException as error:
                raise error_of(error.status_code, error.resp_body or b"") from None
        self._socket.settimeout(SILENCE_SECONDS)

    def read_into(self, buffer: memoryview) -> int:
        while not self._output:
            self._take_message()
        count = min(len(buffer), len(self._output))
        buffer[:count], self._output = self._output[:count], self._output[count:]
        return count

    def readable(self) -> bool:
        while not self._output and self._has_arrived():
            self._take_message()
        return bool(self._output)

    def write(self, parts: Sequence[Bytes]) -> None:
        """Through one buffer: fresh memory for each message would cost a fifth of the time."""
        end = _START
        with self._breaking():
            for part in parts:
                rest = memoryview(part)
                while rest:
                    count = min(len(rest), len(self._message) - end)
                    self._message[end : end + count], rest = rest[:count], rest[count:]
                    if (end := end + count) == len(self._message):
                        self._send(end)
                        end = _START
            if end > _START:
                self._send(end)

    def close(self) -> None:
        # The node closes the command's stdin when the connection ends.
        self._socket.close()

    def _send(self, end: int) -> None:
        payload = self._message[_LONG_HEADER.size : end]
        if len(payload) >= _SHORTEST_LONG and isinstance(self._socket, ssl.SSLSocket):
            # The library masks in Python, more slowly than a network carries. A mask keeps caching proxies from
            # misreading a frame, and none sees into TLS, so here it is zeros.
            _LONG_HEADER.pack_into(self._message, 0, _LONG_START, len(payload))
            self._socket.sendall(self._message[:end])
        else:
            self._web.send_binary(bytes(payload))

    def _has_arrived(self) -> bool:
        decrypted = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        return bool(decrypted or select.select([self._socket], [], [], 0)[0])

    def _take_message(self) -> None:
        with self._breaking():
            opcode, message = self._web.recv_data(control_frame=True)
        if opcode in (websocket.ABNF.OPCODE_PING, websocket.ABNF.OPCODE_PONG):
            return
        channel, content = message[:1], memoryview(message)[1:]
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise self._broken("the connection was closed")
        if channel == _STDOUT:
            self._output = content
        elif channel == _STDERR:
            self._complaint = (self._complaint + content)[-1000:]
        elif channel == _RESULT and content:
            raise self._broken(json.loads(bytes(content)).get("message", "its program ended"))

    def _broken(self, cause: object) -> BrokenStreamError:
        last_line = self._complaint.decode(errors="replace").strip().rpartition("\n")[2]
        return BrokenStreamError(last_line or str(cause))

    @contextlib.contextmanager
    def _breaking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, websocket.WebSocketException) as error:
            raise self._broken(error) from None
