"""Whether the volume has what a job needs, can be written, and still answers."""

from __future__ import annotations

import errno
import os
import re
import tempfile
import threading
import time
from pathlib import Path

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.agent.probe.paths import refresh
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.protocol.settings import Settings

_PAUSE_SECONDS, _PATIENCE_SECONDS = 2, 5
_PATH_WORD, _MOST_NAMED = re.compile(r"[\w.+-]{0,255}/[\w./+-]+"), 64


def check_volume(
    settings: Settings, environment: dict[str, str], directory: Path | None, rank_table: str | None
) -> Diagnosis | None:
    """Names what it lacks. Raises OSError if the output folder cannot be written."""
    data, output = Path(environment["DATA_DIR"]), Path(environment["OUTPUT_DIR"])
    # A user who has just staged what was missing, or a prepare step, has written it from another node.
    words = (expand(word, environment) for word in (*settings.command, rank_table or ""))
    named = [(directory or data) / path for word in words for path in _PATH_WORD.findall(word)][:_MOST_NAMED]
    for path in {directory or data, output, *named, *(data / path for path in settings.require)}:
        refresh(f"{path}/.")
    if missing := [path for path in settings.require if not (data / path).exists()]:
        listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if missing[5:] else "")
        message = f"spec.volume.require: the volume lacks {listed}; stage it with `paddlecrew data put`, then retry"
    elif directory and not directory.is_dir():
        message = f"spec.volume.workingDir: the volume has no folder {settings.working_dir}"
    elif rank_table and not ((directory or Path()) / rank_table).is_file():
        message = (
            f"the rank table {rank_table} does not exist; stage it with `paddlecrew data put`, or unset its variable"
        )
    else:
        (output / "logs").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
        return None
    return Diagnosis("MissingData", message, retry=False)


def storage_fault(error: OSError) -> Diagnosis:
    where = f"{error.filename or 'the output folder'}: {error.strerror}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Diagnosis("DiskFull", f"could not write {where}; free some space or enlarge the volume")
    message = f"could not use {where}; the volume must be writable by user {os.getuid()} or group {os.getgid()}"
    return Diagnosis("VolumeNotWritable", message, retry=error.errno in (errno.EIO, errno.ESTALE))


class VolumeWatch:
    """Whatever touches a hung volume hangs without an error, so a thread goes ahead."""

    def __init__(self, folders: list[str]) -> None:
        self._asked_at: float | None = None
        threading.Thread(target=self._ask_for_ever, args=(folders,), daemon=True).start()

    @property
    def hangs(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > _PATIENCE_SECONDS

    def _ask_for_ever(self, folders: list[str]) -> None:
        while True:
            for folder in folders:
                self._asked_at = time.monotonic()
                refresh(f"{folder}/.")
            self._asked_at = None
            time.sleep(_PAUSE_SECONDS)
