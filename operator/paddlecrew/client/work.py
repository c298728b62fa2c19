"""Removes, with a job, the copy of its code that `submit` made for it."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from .connection import Json
from .errors import ConflictError, NotFoundError
from .jobs import Jobs, is_finished, phase_of
from .outputs import Folder, folder_of, on_claim
from .places import open_data

_COPY = re.compile(r"work/[-a-z0-9]+-[a-z0-9]{5}")

_log = logging.getLogger("paddlecrew")


def delete_with_work(jobs: Jobs, names: list[str]) -> list[str]:
    """Deletes no job unless all may go."""
    chosen = [jobs.get(name) for name in dict.fromkeys(names)]
    copies = {copy for copy in map(_copy_of, chosen) if copy}
    for job in chosen:
        jobs.delete(job["metadata"]["name"], job["metadata"]["uid"])
    return list(_remove(jobs, copies, chosen))


def _copy_of(job: Json) -> Folder | None:
    """None also for a working directory that the user has staged. Refuses a job whose ranks may yet write there."""
    path = job["spec"].get("volume", {}).get("workingDir", "")
    if not _COPY.fullmatch(path):
        return None
    if not is_finished(job) and phase_of(job) != "Suspended":
        name = job["metadata"]["name"]
        raise ConflictError(f"the job {name} still works in {path}; wait for its end, or suspend it first")
    return on_claim(job, path)


def _remove(jobs: Jobs, copies: set[Folder], deleted: list[Json]) -> Iterator[str]:
    """A retry works in the copy of the job before it, and any job may write into one."""
    remaining = jobs.find() if copies else []
    used = [folder_of(job) for job in deleted + remaining]
    used += [on_claim(job, path) for job in remaining if (path := job["spec"].get("volume", {}).get("workingDir"))]
    for claim, folders in groupby(sorted(copies), key=lambda folder: folder.claim):
        paths = [f"{each.path}/" for each in used if each and each.claim == claim]
        with open_data(jobs.connection, claim) as data:
            for _, path in folders:
                if any(other.startswith(f"{path}/") for other in paths):
                    _log.warning("kept %s, as another job works there or an output folder is in it", path)
                    continue
                with suppress(NotFoundError):
                    data.rm(path, recursive=True)
                    yield path
