"""The installs on the volume.

Each is written once, in a folder of its own that is never renamed. So safety does not rest on the lock, which only
spares a sweep from installing the same list many times. A user touches an install and then looks for its record, and
a remover takes the record away and then looks for a touch, so one of the two always sees the other.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Callable

from paddlecrew.agent.environment.packages import CACHE, IDLE_SECONDS, RECORD, USED, reserve

from .locks import locked

NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{4}")
MOST_INSTALLS, MOST_BYTES = 10, 20 * 10**9


def provide(data: Path, key: str, install: Callable[[Path], list[str]]) -> Path:
    """The folder that has the install of this key. If there is none, `install` fills one, and returns its packages."""
    cache = data / CACHE
    folder = _whole(cache, key)
    if not folder:
        with locked(cache / key, "installs the same list"):
            folder = _whole(cache, key) or _fill(cache / f"{key}-{os.urandom(2).hex()}", install)
    _make_room(folder)
    return folder


def _whole(cache: Path, key: str) -> Path | None:
    for folder in sorted(cache.glob(f"{key}-*")):
        with suppress(OSError, ValueError):
            record = json.loads((folder / RECORD).read_bytes())
            # Somebody may have begun to remove it.
            if sum(len(names) for _, _, names in os.walk(folder)) > record["files"] and reserve(folder):
                print(f"reusing {CACHE}/{folder.name}: {' '.join(record['packages']) or 'the image has it all'}")
                return folder
    return None


def _fill(folder: Path, install: Callable[[Path], list[str]]) -> Path:
    folder.mkdir()
    try:
        (folder / USED).touch()
        # After a local run in a project's folder, neither git nor `submit` should take the packages for code.
        (folder.parent / ".gitignore").write_text("*\n")
        _make_room(folder)
        packages = install(folder)
        sizes = [os.lstat(f"{place}/{name}").st_size for place, _, names in os.walk(folder) for name in names]
        (folder / RECORD).write_text(json.dumps({"packages": packages, "files": len(sizes), "bytes": sum(sizes)}))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    print(f"installed into {CACHE}/{folder.name}: {' '.join(packages) or 'nothing, as the image has it all'}")
    return folder


def _make_room(own: Path) -> None:
    """Removes what is unfinished or over the bounds, the longest unused first, but nothing that is in use."""
    now, installs, size = _used_at(own), 0, 0  # By the volume's own clock.
    folders = [folder for folder in own.parent.iterdir() if NAME.fullmatch(folder.name)]
    for folder in sorted(folders, key=_used_at, reverse=True):
        record = None
        with suppress(OSError, ValueError):
            record = json.loads((folder / RECORD).read_bytes())
            installs, size = installs + 1, size + record["bytes"]
        if (not record or installs > MOST_INSTALLS or size > MOST_BYTES) and now - _used_at(folder) > IDLE_SECONDS:
            with suppress(OSError):
                _remove_unless_used(folder, since=now - IDLE_SECONDS)


def _remove_unless_used(folder: Path, since: float) -> None:
    aside = folder / f"{RECORD}.{os.urandom(4).hex()}"
    with suppress(FileNotFoundError):
        (folder / RECORD).replace(aside)
    if _used_at(folder) > since and (folder / USED).exists():
        aside.replace(folder / RECORD)
    else:
        shutil.rmtree(folder)


def _used_at(folder: Path) -> float:
    # NFS and SMB answer a mere stat from a cache, which may hide another node's touch.
    with suppress(OSError), open(folder / USED, "rb") as file:
        return os.fstat(file.fileno()).st_mtime
    with suppress(OSError):
        return folder.stat().st_mtime
    return 0
