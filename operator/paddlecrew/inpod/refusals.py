"""Why a command could not be started, and what to do about it."""

from __future__ import annotations

import errno
from pathlib import Path

from .protocol import Diagnosis

_HINTS = {
    errno.EACCES: "make it executable with chmod +x, or put its interpreter first",
    errno.ENOEXEC: "give it a #! line, or put its interpreter first",
}


def refusal(error: OSError | ValueError, program: str, directory: Path | None) -> tuple[Diagnosis, int]:
    """Also returns the exit code that a shell would give."""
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
