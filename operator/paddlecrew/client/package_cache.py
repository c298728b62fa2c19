"""The installed requirements that jobs have left on a volume."""

import json
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from paddlecrew.agent.environment.packages import CACHE, IDLE_SECONDS, RECORD, USED
from paddlecrew.agent.prepare.cache import NAME
from paddlecrew.api.job import TrainingJob
from paddlecrew.client.jobs.output_folder import Folder, on_claim
from paddlecrew.kube.api import Json
from paddlecrew.staging.volume import Volume

from .errors import NotFoundError


class Install(NamedTuple):
    path: str
    # Empty, and with a size of 0, while it is unfinished.
    packages: list[str]
    size: int
    used: float
    in_use: bool


def installs_on(data: Volume, claim: str, sub_path: str, jobs: Sequence[TrainingJob]) -> list[Install]:
    """The last used first. `jobs` are those of the claim's namespace."""
    cache = Folder(claim, posixpath.normpath(f"{sub_path.strip('/') or '.'}/{CACHE}"))
    busy = any(_may_use(job, cache) for job in jobs)
    installs = []
    for entry in data.ls(cache.path) if data.exists(cache.path) else []:
        if NAME.fullmatch(entry.path):
            path = f"{cache.path}/{entry.path}"
            record: Json = {"packages": [], "bytes": 0}
            with suppress(NotFoundError, ValueError):
                record = json.loads(data.read(f"{path}/{RECORD}"))
            used = (data.stat(f"{path}/{USED}") or entry).modified
            installs.append(Install(path, record["packages"], record["bytes"], used, in_use=False))
    installs.sort(key=lambda install: -install.used)
    # Our clock may differ from the volume's. A job that runs keeps touching its install, so the latest touch is now.
    return [each._replace(in_use=busy and installs[0].used - each.used < IDLE_SECONDS) for each in installs]


def _may_use(job: TrainingJob, cache: Folder) -> bool:
    rests = job.status.finished or job.status.phase == "Suspended"
    return job.spec.installs and job.spec.volume is not None and not rests and on_claim(job, CACHE) == cache


def remove_install(data: Volume, install: Install) -> None:
    """The record first, so that no job takes what an interruption leaves for a whole."""
    for path in (f"{install.path}/{RECORD}", install.path):
        with suppress(NotFoundError):
            data.rm(path, recursive=True)
