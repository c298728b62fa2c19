"""Starts ranks' processes, sets their resource limits, and says why one could not start.

For our own recipes it keeps the next attempt's processes ready, with Paddle imported. Such a standby is the rank's
command with PADDLECREW_STANDBY set. It imports, reads its real environment from standard input, and only then becomes
a rank.
"""

from __future__ import annotations

import errno
import json
import os
import resource
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paddlecrew.agent.environment.variables import Launch
from paddlecrew.protocol.messages import Diagnosis

from .procfs import Process, families, resident_bytes

_CHECK_SECONDS = 5
# A quicker restart is not worth running out of memory for.
_MEMORY_SHARE = 0.75
_HINTS = {
    errno.EACCES: "make it executable with chmod +x, or put its interpreter first",
    errno.ENOEXEC: "give it a #! line, or put its interpreter first",
}
_OPEN_FILES = 2**16


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    # The read end of its output.
    pipe: int


class Spawner:
    def __init__(self, standby_seconds: float | None, memory_bytes: int) -> None:
        self._standby_seconds, self._memory = standby_seconds, memory_bytes * _MEMORY_SHARE
        self._started: dict[int, tuple[list[str], Launch]] = {}
        self._standbys: dict[int, Child] = {}
        self._check_at = 0.0
        self._prepared = False

    def start(self, local: int, command: list[str], launch: Launch) -> Child:
        standby, before = self._standbys.get(local), self._started.get(local)
        self._started[local], self._prepared = (command, launch), False
        self._check_at = time.monotonic() + (self._standby_seconds or 0)
        if standby and standby.process.stdin and before and before[0] == command:
            with suppress(OSError):
                with standby.process.stdin as stdin:
                    stdin.write(json.dumps(launch.environment).encode())
                return self._standbys.pop(local)
        self._dismiss(local)
        return _spawn(command, launch, launch.environment, subprocess.DEVNULL)

    def maintain_standbys(self) -> None:
        """Call it while the ranks run. Standbys wait until the start is over, so that short jobs never pay for them."""
        if self._standby_seconds is None or not self._started or time.monotonic() < self._check_at:
            return
        self._check_at = time.monotonic() + _CHECK_SECONDS
        used = sum(resident_bytes(process) for family in families() for process in family)
        if used > self._memory:
            self.close()
        # A standby is no larger than its rank.
        elif not self._prepared and 2 * used < self._memory:
            self._prepared = True
            for local, (command, launch) in self._started.items():
                with suppress(OSError):
                    environment = {**launch.environment, "PADDLECREW_STANDBY": "1"}
                    del environment["RANK_ID"], environment["PADDLECREW_PROGRESS"]
                    environment.pop("PADDLECREW_FACTS", None)
                    self._standbys[local] = _spawn(command, launch, environment, subprocess.PIPE)

    def families(self) -> list[list[Process]]:
        """The processes of ranks, which standbys are not."""
        idle = {standby.process.pid for standby in self._standbys.values()}
        return [family for family in families() if family[0].session not in idle]

    def reaped(self, child: Process, code: int) -> bool:
        """Whether that was a standby."""
        for local, standby in list(self._standbys.items()):
            if standby.process.pid == child.pid:
                standby.process.returncode = code
                self._dismiss(local)
                return True
        return False

    def close(self) -> None:
        for local in list(self._standbys):
            self._dismiss(local)

    def _dismiss(self, local: int) -> None:
        standby = self._standbys.pop(local, None)
        if standby:
            standby.process.kill()
            standby.process.communicate()
            os.close(standby.pipe)


def _spawn(command: list[str], launch: Launch, environment: dict[str, str], stdin: int) -> Child:
    read_end, write_end = os.pipe()
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=launch.directory,
            stdin=stdin,
            stdout=write_end,
            stderr=write_end,
            start_new_session=True,
        )
    except BaseException:
        os.close(read_end)
        raise
    finally:
        os.close(write_end)
    return Child(process, read_end)


def diagnose_start_error(error: OSError | ValueError, program: str, directory: Path | None) -> tuple[Diagnosis, int]:
    """Why a command could not be started, and the exit code that a shell would give."""
    shown = repr(program[:200])
    if not isinstance(error, FileNotFoundError):
        hint = _HINTS.get(getattr(error, "errno", 0))
        message = f"could not run {shown}: {getattr(error, 'strerror', error)}" + (f"; {hint}" if hint else "")
        return Diagnosis("CommandNotRunnable", message, retry=False), 126
    if not ((directory or Path()) / program).is_file():
        hint = "give each word as an item of its own" if " " in program else "check the command and the image"
    elif "/" in program:
        hint = "it exists, so check the interpreter in its #! line, and that its lines do not end as on Windows"
    else:
        hint = f"write ./{program} for a file in the working directory"
    return Diagnosis("CommandNotFound", f"could not find {shown}; {hint}", retry=False), 127


def set_limits() -> None:
    """A container runtime's own are not made for training. These are soft, so that a script can change them again."""
    # One crash makes all peers abort. Each would dump its memory, secrets and all, before the job could restart.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # containerd 2 allows 1,024, and gloo needs a socket for each peer.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
