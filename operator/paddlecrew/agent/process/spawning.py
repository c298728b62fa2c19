"""Starts ranks' processes, sets their resource limits, and says why one could not start."""

from __future__ import annotations

import errno
import os
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

from paddlecrew.protocol.messages import Diagnosis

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


def spawn(command: list[str], directory: Path | None, environment: dict[str, str], stdin: int) -> Child:
    read_end, write_end = os.pipe()
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=directory,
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
