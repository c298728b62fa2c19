"""Finding pods' processes from outside, by their mounts. It needs nothing that the process node remembers."""

import contextlib
import os
import re
from pathlib import Path

from tests.cluster.node.settings import Settings


def folder_name(namespace: str, pod: str, uid: str) -> str:
    return f"{namespace}_{pod[:128]}_{uid}"


def live_pids(settings: Settings, folders: list[str], container: str | None = None) -> list[int]:
    """The processes of the pods whose folder names start with one of `folders`. Zombies have no mounts."""
    if not folders:
        return []
    message = f"{container or '[^/ ]+'}/termination-log"
    marker = re.compile(f"/{settings.pods.name}/(?:{'|'.join(map(re.escape, folders))})[^/]*/containers/{message} ")
    outside = os.readlink("/proc/self/ns/pid")
    pids = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            contained = os.readlink(f"/proc/{pid}/ns/pid") != outside
            if contained and marker.search(Path(f"/proc/{pid}/mountinfo").read_text(errors="replace")):
                pids.append(int(pid))
    return sorted(pids)
