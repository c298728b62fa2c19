"""Runs a command beside a rank, in such a way that neither the agent nor the rank's peers take it for the rank.

The terminal is made here. A runtime's own gets no hang-up when its client goes, and its shell would stay for ever.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from base64 import b64decode
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Callable

from paddlecrew.agent.process.procfs import Process, adopt_orphans, families, how_started, reap, send
from paddlecrew.protocol.settings import RANK_TABLE_VARIABLES, variable_for

from .messages import tell_client
from .ranks import NO_PROCESS, processes_of

_WITHHELD = (
    variable_for(""),
    # By these a process reports to the agent, and writes the rank's state.
    *(f"PADDLECREW_{name}" for name in ("STACK", "FACTS", "CLAIM", "IMPORTS", "STANDBY", "STATE_")),
    # By these it would join the rank's peers.
    *("PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT", "PADDLE_TRAINER_ENDPOINTS", "PADDLE_PORT"),
    *("PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_GLOO_HTTP_ENDPOINT"),
    *("MASTER_ADDR", "MASTER_PORT", "PET_MASTER_", "MS_SCHED_", *RANK_TABLE_VARIABLES),
)
_HANGUP_SECONDS = 3
_CHUNK = 2**16


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    if not (processes := processes_of(request["local"])):
        return tell_client(problem=NO_PROCESS)
    variables = _variables_of(processes[0], request["name"])
    if request["term"]:
        variables["TERM"] = request["term"]
    words = request["command"] or [shutil.which("bash", path=variables.get("PATH")) or "sh"]
    # Or they would go to the agent, which takes every child for a process of its ranks.
    adopt_orphans()
    try:
        command = _Command(words, variables, request["size"])
    except OSError as error:
        complaint = f"cannot run {words[0]}: {'' if error.filename == words[0] else f'{error.filename}: '}"
        tell_client(stderr=os.fsencode(f"{complaint}{error.strerror}\n"))
        return tell_client(exit=127 if isinstance(error, FileNotFoundError) else 126)
    tell_client(exit=command.wait())
    os._exit(0)  # A thread is still reading stdin.


def _variables_of(process: Process, rank: str) -> dict[str, str]:
    variables = how_started(process)[1]
    # They are overwritten by a title, or are those of a standby from 0.3.0 or before.
    if "RANK_ID" not in variables:
        lines = Path(os.environ["OUTPUT_DIR"], "logs", rank, "env.log").read_text().splitlines()
        variables = {**os.environ, **variables, **dict(line.partition("=")[::2] for line in lines if line)}
        variables.setdefault("PWD", os.readlink(f"/proc/{process.pid}/cwd"))
    kept = {name: value for name, value in variables.items() if not name.startswith(_WITHHELD)}
    return {**kept, "PADDLECREW_PROGRESS": os.devnull}


class _Command:
    def __init__(self, words: list[str], variables: dict[str, str], size: list[int] | None) -> None:
        """With a size, it gets a terminal."""
        if size:
            self._input, terminal = os.openpty()
            self._resize(size)
            theirs, outputs = [terminal] * 3, {"stdout": self._input}
        else:
            (stdin, self._input), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
            theirs, outputs = [stdin, stdout, stderr], {"stdout": output, "stderr": errors}
        self._process = subprocess.Popen(
            words,
            env=variables,
            cwd=variables.get("PWD"),
            stdin=theirs[0],
            stdout=theirs[1],
            stderr=theirs[2],
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if size else None,
        )
        for descriptor in set(theirs):
            os.close(descriptor)
        self._has_terminal, self._has_client = bool(size), True
        self._waiting: SimpleQueue[bytes] = SimpleQueue()
        self._relays = [_in_background(_relay, *each) for each in outputs.items()]
        _in_background(self._listen)
        _in_background(self._feed)

    def wait(self) -> int:
        """Until it has ended or its client has gone. Nothing that it has started outlasts that."""
        code = None
        while code is None and self._has_client:
            time.sleep(0.02)
            code = {child.pid: status for child, status, _ in reap()}.get(self._process.pid)
        left, kill_at = list(chain(*families())), time.monotonic() + _HANGUP_SECONDS
        send(left, signal.SIGHUP)
        send(left, signal.SIGCONT)
        while left:
            time.sleep(0.02)
            list(reap())
            left = list(chain(*families()))
            send(left if time.monotonic() > kill_at else (), signal.SIGKILL)
        for relay in self._relays:
            relay.join()
        return 128 + signal.SIGHUP if code is None else code

    def _listen(self) -> None:
        """It never waits for the command, and so sees the client go. That sends only so much ahead."""
        with suppress(OSError, ValueError):
            for message in map(json.loads, sys.stdin.buffer):
                if "stdin" in message:
                    self._waiting.put(b64decode(message["stdin"]))
                elif "size" in message:
                    self._resize(message["size"])
                else:
                    tell_client()
        self._has_client = False

    def _feed(self) -> None:
        """No bytes are the end of the input. If the command has closed it, the client is left to wait."""
        with suppress(OSError):
            while data := self._waiting.get():
                size = len(data)
                while data:
                    data = data[os.write(self._input, data) :]
                tell_client(taken=size)
            if self._has_terminal:
                self._has_client = False
            else:
                os.close(self._input)

    def _resize(self, size: list[int]) -> None:
        columns, lines = size
        fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))


def _relay(name: str, descriptor: int) -> None:
    with suppress(OSError):  # That is how a terminal ends.
        while data := os.read(descriptor, _CHUNK):
            tell_client(**{name: data})


def _in_background(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
