"""Runs a command beside a rank, and carries its input and output."""

import io
import os
import select
import sys
import time
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from subprocess import CompletedProcess
from typing import IO

from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError, UnreachableError
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.coordinator.text import head
from paddlecrew.errors import BrokenStreamError
from paddlecrew.kube.api import Json
from paddlecrew.staging.remote.wire import SILENCE_SECONDS

from .ranks import NO_POD, running_ranks
from .session import Session, describe, is_on_lost_node

_CHUNK = 2**16
# Input that the command has yet to take. The pod keeps it in memory.
_MOST_AHEAD = 2**21
# A load balancer cuts a connection that is idle.
_BEAT_SECONDS = 10
_RESIZE_SECONDS = 0.1


def run_beside(
    jobs: Jobs, name: str, role: str | None, number: int, command: Sequence[str], given: bytes | None
) -> CompletedProcess[bytes]:
    """With no `given` input, it is attached to this process's own streams."""
    if isinstance(command, str) or not all(isinstance(word, str) and "\0" not in word for word in command):
        raise InvalidError("the command must be a list of words, as in ['ls', '-l']")
    # The number of a closed one may now be that of a socket. A notebook's carry only text.
    if given is None and not all(hasattr(each, "buffer") for each in (sys.stdin, sys.stdout, sys.stderr)):
        raise InvalidError("a command cannot be attached, since stdin, stdout or stderr is closed or is no file")
    (rank,) = running_ranks(jobs, name, role, number)
    if not rank.pod:
        raise ConflictError(f"{rank.name} {NO_POD}; see `paddlecrew status {name}`")
    if is_on_lost_node(rank.pod):
        raise UnreachableError(f"{rank.name} is on node {rank.pod['spec']['nodeName']}, which does not answer")
    captured = io.BytesIO(), io.BytesIO()
    outputs = (sys.stdout.buffer, sys.stderr.buffer) if given is None else captured
    size = _size() if given is None and os.isatty(0) and os.isatty(1) else None
    try:
        with closing(Session(jobs.connection, rank.pod, "command", SILENCE_SECONDS)) as session:
            term = size and os.environ.get("TERM", "xterm")
            session.send(name=rank.name, local=rank.local, command=list(command), size=size, term=term)
            with _raw_terminal() if size else nullcontext():
                end = _relay(session, None if given is None else io.BytesIO(given), outputs, size)
    except (BrokenStreamError, InvalidError, NotFoundError) as error:
        what = f"no connection to {rank.name} in {describe(rank.pod)}: {head(str(error), 300)}"
        raise UnreachableError(f"{what}; see `paddlecrew status {name}`") from None
    if "problem" in end:
        raise ConflictError(f"{rank.name} {end['problem']}")
    return CompletedProcess(command, end["exit"], *(each.getvalue() for each in captured))


def _relay(session: Session, given: IO[bytes] | None, outputs: Sequence[IO[bytes]], size: list[int] | None) -> Json:
    """Returns the pod's last message."""
    ahead, has_input = 0, True
    beat_at, unanswered = time.monotonic() + _BEAT_SECONDS, 0
    while True:
        # One message in each turn, so that a flood of output cannot keep Ctrl-C from the command.
        if has_message := session.has_message():
            message, unanswered = session.receive(), 0
            if message.keys() & {"exit", "problem"}:
                return message
            ahead -= message.get("taken", 0)
            for name, output in zip(("stdout", "stderr"), outputs, strict=True):
                if name in message:
                    output.write(b64decode(message[name]))
                    output.flush()
        reads = has_input and ahead < _MOST_AHEAD
        pause = 0 if has_message or (reads and given) else _RESIZE_SECONDS
        ready = select.select([session.stream.fileno(), *([0] if reads and not given else [])], [], [], pause)[0]
        # A command may end before it has taken its input, and its last words are then still to be read.
        with suppress(BrokenStreamError):
            if reads and (given or 0 in ready):
                data = given.read(_CHUNK) if given else os.read(0, _CHUNK)
                ahead, has_input = ahead + len(data), bool(data)
                session.send(stdin=data)
            if size and size != (size := _size()):
                session.send(size=size)
            if time.monotonic() > beat_at:
                beat_at, unanswered = time.monotonic() + _BEAT_SECONDS, unanswered + 1
                session.send()
        if unanswered * _BEAT_SECONDS > SILENCE_SECONDS:
            raise BrokenStreamError(f"it has not answered for {SILENCE_SECONDS} s")


def _size() -> list[int]:
    return list(os.get_terminal_size(1))


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Every key goes to the pod, Ctrl-C too."""
    import termios
    import tty

    usual = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with suppress(termios.error):  # It has been closed.
            termios.tcsetattr(0, termios.TCSADRAIN, usual)
