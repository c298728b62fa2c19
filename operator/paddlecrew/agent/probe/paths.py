"""Paths and files on a volume, which may be NFS. The agent uses these too."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import List

# A file's size, and the time of its last change in nanoseconds. Both survive a rename.
Stamp = List[int]

_LONGEST_SOURCE = 2**20


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def refresh(path: str) -> None:
    """NFS remembers for a minute that a name is missing, or which file it was. Opening its folder asks the server."""
    folder = "/" if os.path.isabs(path) else "."
    with suppress(OSError, ValueError):
        for name in filter(None, path.split("/")):
            # Some folders on the way may be entered, but not read.
            with suppress(PermissionError):
                os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            folder = os.path.join(folder, name)


def relative(path: str, folder: str) -> str:
    """A path outside the folder stays absolute."""
    return os.path.relpath(path, folder) if is_within(path, folder) else path


def private_folder(output_dir: str) -> str:
    return os.path.join(output_dir, ".paddlecrew")


def files_under(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)


def stamp_of(path: str) -> Stamp | None:
    """Opening it makes a network file system ask the server, where a mere stat may be a minute old."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return [status.st_size, status.st_mtime_ns]


def read_source(path: str) -> bytes | None:
    """None for what cannot be read, or is too large to be a script."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SOURCE:
            with open(path, "rb") as file:
                return file.read()
    return None
