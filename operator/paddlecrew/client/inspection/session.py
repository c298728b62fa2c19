"""A program of `remote` in a job's pod. It travels with each session, so the pod's agent need not know of it."""

import json
from collections import deque
from functools import cache
from pathlib import Path

from paddlecrew.client.errors import ForbiddenError
from paddlecrew.kube.api import Json
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.exec_stream import ExecStream
from paddlecrew.manifests.labels import MAIN
from paddlecrew.staging.transfer.bootstrap import loader_command

from .remote.messages import line_of

# By the name under which each is imported there. Each imports only those before it.
_MODULES = {
    "paddlecrew.agent.process.procfs": "agent/process/procfs.py",
    "remote.roles": "protocol/roles.py",
    "paddlecrew.protocol.settings": "protocol/settings.py",
    "remote.messages": "client/inspection/remote/messages.py",
    "remote.ranks": "client/inspection/remote/ranks.py",
}


@cache
def _sources(program: str) -> bytes:
    root = Path(__file__).parents[2]
    files = _MODULES | {f"remote.{program}": f"client/inspection/remote/{program}.py"}
    return json.dumps([(name, (root / file).read_text(encoding="utf-8")) for name, file in files.items()]).encode()


class Session:
    """Each method raises BrokenStreamError once the pod is gone, or has been silent for `timeout` seconds."""

    def __init__(self, connection: Connection, pod: Json, program: str, timeout: float) -> None:
        try:
            self.stream = ExecStream(
                connection, pod["metadata"]["name"], MAIN, loader_command(_sources(program)), timeout
            )
        except ForbiddenError as error:
            raise ForbiddenError(f"{error}. A rank is reached with get and create on pods/exec") from None
        self._unsent = [_sources(program)]
        self._buffer, self._unfinished = memoryview(bytearray(2**17)), b""
        self._lines: deque[bytes] = deque()

    def send(self, **message: object) -> None:
        parts, self._unsent = [*self._unsent, line_of(**message)], []
        self.stream.write(parts)

    def has_message(self) -> bool:
        while not self._lines and self.stream.readable():
            self._read()
        return bool(self._lines)

    def receive(self) -> Json:
        while not self._lines:
            self._read()
        return dict(json.loads(self._lines.popleft()))

    def close(self) -> None:
        self.stream.close()

    def _read(self) -> None:
        *lines, self._unfinished = (self._unfinished + self._buffer[: self.stream.read_into(self._buffer)]).split(b"\n")
        self._lines.extend(lines)


def describe(pod: Json) -> str:
    node = pod["spec"].get("nodeName")
    return f"the pod {pod['metadata']['name']}" + (f" on node {node}" if node else "")


def is_on_lost_node(pod: Json) -> bool:
    """There, containers still seem to run, and only the pod's Ready condition is taken back."""
    holds = {each["type"]: each["status"] == "True" for each in pod.get("status", {}).get("conditions", [])}
    return holds.get("ContainersReady", False) and not holds.get("Ready") and not pod["spec"].get("readinessGates")
