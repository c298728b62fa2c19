"""One run of a sandbox."""

import asyncio
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.cluster.node.log import CHUNK_BYTES, Log
from tests.cluster.node.sandbox import Sandbox
from tests.cluster.programs import find_program

ENTER = Path(__file__).with_name("enter.py")


class StartError(Exception):
    """The command never ran. The text is runc's."""


async def readable(fd: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


class Process:
    def __init__(self, sandbox: Sandbox, log: Log, open_stdin: bool) -> None:
        self._sandbox, self._log = sandbox, log
        self._pid = 0
        self._pidfd: int | None = None
        status, status_end = os.pipe()
        try:
            self._bwrap = subprocess.Popen(
                [find_program("bwrap"), "--json-status-fd", str(status_end), *sandbox.arguments()],
                env=sandbox.variables,
                stdin=subprocess.PIPE if open_stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # Not the file, which `> /dev/stdout` would truncate.
                stderr=subprocess.STDOUT,
                pass_fds=[status_end],
            )
        except (OSError, ValueError) as error:  # Too long an argument, or a NUL in one.
            os.close(status)
            raise StartError(str(error)) from error
        finally:
            os.close(status_end)
        assert self._bwrap.stdout
        self._status, self._output = os.fdopen(status, "rb"), self._bwrap.stdout.fileno()
        os.set_blocking(self._output, False)
        asyncio.get_running_loop().add_reader(self._output, self._copy_output)

    async def started(self) -> bool:
        """Waits until bubblewrap has become the command. False if the process ended before that was seen."""
        await readable(self._status.fileno())
        self._find_init()
        pause = 0.003
        while self._pidfd is not None and self._bwrap.poll() is None:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{self._pid}/comm").read_bytes() != b"bwrap\n":
                    return True
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.1)
        return False

    async def wait(self) -> int:
        if self._bwrap.poll() is None:
            pidfd = os.pidfd_open(self._bwrap.pid)
            try:
                await readable(pidfd)
            finally:
                os.close(pidfd)
        code = self._bwrap.wait()
        while self._copy_output():
            pass
        # bubblewrap reports an exit code only for a command that it did start.
        if code == 1 and b"exit-code" not in self._status.read():
            raise StartError(self._explain(self._log.tail(1).decode(errors="replace").strip()))
        return code if code >= 0 else 128 - code

    def signal(self, number: signal.Signals) -> None:
        if self._pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)

    async def execute(self, command: list[str], stdin: int, stdout: int, stderr: int) -> asyncio.subprocess.Process:
        """Starts a command inside the container. SIGTERM to the result kills the command."""
        helper = [sys.executable, "-I", "-S", str(ENTER), str(self._pid), self._sandbox.working_dir]
        return await asyncio.create_subprocess_exec(
            *helper, *command, env=self._sandbox.variables, stdin=stdin, stdout=stdout, stderr=stderr, limit=1 << 20
        )

    def close(self) -> None:
        """Leaves no process, however far the start had come."""
        if self._bwrap.poll() is None:
            if not self._pid:
                self._find_init()
            self.signal(signal.SIGKILL)
        asyncio.get_running_loop().remove_reader(self._output)
        with self._bwrap, self._status:
            if self._pidfd is not None:
                os.close(self._pidfd)
                self._pidfd = None

    def _find_init(self) -> None:
        """bubblewrap passes on no signal, but it tells the host's pid of the container's PID 1."""
        if line := self._status.readline():
            self._pid = json.loads(line)["child-pid"]
            with contextlib.suppress(ProcessLookupError):
                self._pidfd = os.pidfd_open(self._pid)

    def _copy_output(self) -> bool:
        try:
            data = os.read(self._output, CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._log.append(data)
        else:
            asyncio.get_running_loop().remove_reader(self._output)
        return bool(data)

    def _explain(self, complaint: str) -> str:
        if not (failed := re.fullmatch(r"bwrap: execvp (.*): (.*)", complaint)):
            return complaint
        program, cause = failed[1], failed[2].lower()
        if cause == "no such file or directory":
            cause = f"stat {program}: {cause}" if "/" in program else "executable file not found in $PATH"
        return f'exec: "{program}": {cause}'
