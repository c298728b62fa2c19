"""Finds a job's folders on the volume, also when the job itself is gone."""

import logging
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from .connection import Connection, Json
from .errors import NotFoundError
from .jobs import Jobs, NoJobError
from .outputs import Folder, is_default_output

if TYPE_CHECKING:
    from .data import Data


def open_data(connection: Connection, claim: str, image: str | None = None) -> "Data":
    from .data import Data

    return Data(connection, claim, image, lambda text: logging.getLogger("paddlecrew").warning("%s", text))


def stored_job(jobs: Jobs, name: str) -> Json | None:
    """None also for a name with a slash, which is an output folder."""
    with suppress(NoJobError):
        return None if "/" in name else jobs.get(name)
    return None


def left_behind(jobs: Jobs, name: str, claim: str) -> Folder:
    """The folder that `name` is, or else that of the latest job of the name."""
    with open_data(jobs.connection, claim) as data, suppress(NotFoundError):
        if "/" in name:
            data.ls(f"{name}/logs")
            return Folder(claim, name.strip("/") or ".")
        if runs := [entry for entry in data.ls("runs") if is_default_output(entry.path, name)]:
            return Folder(claim, f"runs/{max(runs, key=lambda entry: entry.modified).path}")
    if "/" in name:
        jobs.connection.check_namespace()
        raise NotFoundError(f"{name} on the claim {claim} is no job's output folder")
    raise NotFoundError(f"{jobs.missing(name)}. For a deleted job that wrote outside runs/, give its output folder")


def ranks_in(data: "Data", folder: Folder) -> list[str]:
    """Such as trainer-3, in the order of their start."""
    try:
        names = [entry.path for entry in data.ls(f"{folder.path}/logs")]
    except NotFoundError:
        return []
    return sorted((name for name in names if re.fullmatch(r"[a-z]+-\d+", name)), key=rank_order)


def rank_order(name: str) -> tuple[str, int]:
    role, _, number = name.rpartition("-")
    return role, int(number)
