"""A command in a pod, as a byte stream: what `kubectl exec -i` does, over a WebSocket.

It uses `websockets`, which masks frames in C. websocket-client does so in Python, more slowly than a network carries.
"""

import contextlib
import json
import select
import ssl
from collections import deque
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from paddlecrew.errors import BrokenStreamError

from .api import path_of
from .connection import Connection, refusal

Bytes = bytes | bytearray | memoryview

_PROTOCOLS = [Subprotocol("v5.channel.k8s.io"), Subprotocol("v4.channel.k8s.io")]
_STDIN, _STDOUT, _STDERR, _RESULT = b"\0", b"\1", b"\2", b"\3"
_CONNECT_SECONDS = 30
# Eight of them hold a block and its header. Larger ones cost the node more.
_MESSAGE = (128 << 10) + 16


class ExecStream:
    def __init__(
        self, connection: Connection, pod: str, container: str, command: Sequence[str], timeout: float
    ) -> None:
        """`timeout` bounds each silence."""
        query = {"container": container, "command": command, "stdin": "true", "stdout": "true", "stderr": "true"}
        url = f"ws{connection.server[4:]}{path_of('pods', connection.namespace, pod)}/exec?{urlencode(query, True)}"
        self._web = ClientProtocol(parse_uri(url), subprotocols=_PROTOCOLS, max_size=None)
        self._web.debug = False  # It would log the token.
        self._frames: deque[Frame] = deque()
        self._channel, self._output, self._complaint = b"", memoryview(b""), b""
        request = self._web.connect()
        request.headers.update(connection.authenticate())
        self._socket = connection.open_socket()
        self._socket.settimeout(min(timeout, _CONNECT_SECONDS))
        with contextlib.ExitStack() as on_failure, self._breaking():
            on_failure.callback(self.close)
            self._web.send_request(request)
            self._flush()
            while self._web.state is State.CONNECTING:
                self._receive()
            on_failure.pop_all()
        self._socket.settimeout(timeout)

    def fileno(self) -> int:
        """For `select`, once `readable` has said no."""
        return self._socket.fileno()

    def read_into(self, buffer: memoryview) -> int:
        while not self._output:
            self._advance()
        count = min(len(buffer), len(self._output))
        buffer[:count], self._output = self._output[:count], self._output[count:]
        return count

    def readable(self) -> bool:
        while not self._output and (self._frames or self._has_arrived()):
            self._advance()
        return bool(self._output)

    def write(self, parts: Sequence[Bytes]) -> None:
        pieces: list[Bytes] = []
        room = _MESSAGE
        for part in parts:
            rest = memoryview(part)
            while len(rest) >= room:
                self._send([*pieces, rest[:room]])
                pieces, rest, room = [], rest[room:], _MESSAGE
            pieces.append(rest)
            room -= len(rest)
        if room < _MESSAGE:
            self._send(pieces)

    def close(self) -> None:
        # The node closes the command's stdin when the connection ends.
        self._socket.close()

    def _send(self, pieces: list[Bytes]) -> None:
        with self._breaking():
            self._web.send_binary(b"".join([_STDIN, *pieces]))
            self._flush()

    def _flush(self) -> None:
        for data in self._web.data_to_send():
            self._socket.sendall(data)

    def _has_arrived(self) -> bool:
        decrypted = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        return bool(decrypted or select.select([self._socket], [], [], 0)[0])

    def _receive(self) -> None:
        if not (data := self._socket.recv(_MESSAGE)):
            self._web.receive_eof()
        else:
            self._web.receive_data(data)
        if isinstance(error := self._web.handshake_exc, InvalidStatus):
            raise refusal(error.response.status_code, bytes(error.response.body))
        if failure := error or self._web.parser_exc:
            raise self._broken(failure)
        self._frames.extend(event for event in self._web.events_received() if isinstance(event, Frame))
        # The answer to a ping. If the other end has gone, its last words are still worth reading.
        with contextlib.suppress(OSError):
            self._flush()

    def _advance(self) -> None:
        if self._frames:
            self._take(self._frames.popleft())
        elif self._web.state is not State.OPEN:
            raise self._broken("the connection was closed")
        else:
            with self._breaking():
                self._receive()

    def _take(self, frame: Frame) -> None:
        if frame.opcode not in DATA_OPCODES:
            return
        content = memoryview(frame.data)
        # Only the first fragment of a message names its channel.
        if frame.opcode is not Opcode.CONT or not self._channel:
            self._channel, content = bytes(content[:1]), content[1:]
        if self._channel == _STDOUT:
            self._output = content
        elif self._channel == _STDERR:
            self._complaint = (self._complaint + content)[-1000:]
        elif self._channel == _RESULT and content:
            raise self._broken(_outcome(bytes(content)))

    def _broken(self, cause: object) -> BrokenStreamError:
        last_line = self._complaint.decode(errors="replace").strip().rpartition("\n")[2]
        return BrokenStreamError(last_line or str(cause))

    @contextlib.contextmanager
    def _breaking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, WebSocketException) as error:
            raise self._broken(error) from None


def _outcome(status: bytes) -> str:
    with contextlib.suppress(ValueError, KeyError):
        return str(json.loads(status)["message"])
    return "its program ended"
