"""Looks on a volume for the runs whose jobs are gone: all of them, or the one that a name or a folder stands for."""

import logging
import posixpath
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from paddlecrew.agent.probe.checkpoints.folder_owners import parse_owner
from paddlecrew.client.errors import NotFoundError
from paddlecrew.staging.remote.job_files import DEFAULT_OUTPUT
from paddlecrew.staging.remote.output_folders import OutputFolder
from paddlecrew.staging.volume import Volume

from .output_folder import Folder, folder_of
from .past_run import PastRun, recorded_run, unrecorded_run
from .resource import Jobs

_NAMES_SHOWN = 5
_log = logging.getLogger("paddlecrew")


class FoundRun(NamedTuple):
    run: PastRun
    # The path of its metrics. Empty also if another job has been the last to write there.
    history: str


class RunSearch:
    def __init__(self, jobs: Jobs, data: Volume, claim: str) -> None:
        self._jobs, self._data, self._claim = jobs, data, claim

    def all_in(self, top: str) -> list[FoundRun]:
        """Without those whose jobs are in the namespace. The latest comes last."""
        outputs, unsearched = self._data.find_outputs(top)
        if unsearched:
            advice = "`paddlecrew list --past FOLDER` looks further into one"
            _log.warning("passed over parts of %s, which are large or closed; %s", _listed(unsearched), advice)
        # Listed after the search, so that a job that starts meanwhile is not taken for one that is gone.
        jobs = self._jobs.find()
        stems, folders = {job.stem for job in jobs}, set(map(folder_of, jobs))
        found = [each for output in outputs for each in self._runs_in(output)]

        def is_gone(run: PastRun) -> bool:
            return run.stem not in stems if run.metadata.uid else folder_of(run) not in folders

        return sorted((each for each in found if is_gone(each.run)), key=_recency)

    def find(self, name: str) -> FoundRun:
        """`name` is that of no job in the namespace, or is a folder. Of several runs, it stands for the latest."""
        with suppress(NotFoundError):  # The claim may be missing too.
            if found := self._in_folder(name) if "/" in name else self._named(name):
                return found
        if "/" in name:
            self._jobs.connection.check_namespace()
            raise NotFoundError(f"{name} on the claim {self._claim} is no job's output folder")
        hint = "For a deleted job, give its output folder or its --claim; see `paddlecrew list --past`"
        raise NotFoundError(f"{self._jobs.missing(name)}. {hint}")

    def folder_of(self, name: str) -> Folder:
        with suppress(NotFoundError):
            if "/" in name and self._data.exists(f"{name}/logs"):
                return Folder(self._claim, name.strip("/") or ".")
        folder = folder_of(self.find(name).run)
        assert folder
        return folder

    def _in_folder(self, path: str) -> FoundRun | None:
        output = self._data.output_at(path)
        return max(self._runs_in(output), key=_recency) if output else None

    def _named(self, name: str) -> FoundRun | None:
        """A retry has another name, but goes on in the folder that is named for the first job."""
        # Reading a job.json takes far longer than looking for a word in it.
        likely = [each for each in self._everything if name in each.job_file or name in f"{each.path} {each.owners}"]
        found = []
        for output in likely:
            runs = self._runs_in(output)
            own = [each for each in runs if each.run.metadata.name == name]
            found += own or (runs if _default_name(output)[0] == name else [])
        found.sort(key=_recency, reverse=True)
        if found and (others := list(dict.fromkeys(each.run.folder for each in found))[1:]):
            latest, advice = _listed([found[0].run.folder]), "for another, give its folder"
            _log.warning("%s is the latest run of %s; %s: %s", latest, name, advice, _listed(others))
        return next(iter(found), None)

    @cached_property
    def _everything(self) -> list[OutputFolder]:
        return self._data.find_outputs(".")[0]

    def _runs_in(self, output: OutputFolder) -> list[FoundRun]:
        """The last job to end there has left its job.json, and the last to start is the folder's owner."""
        place = self._claim, output.path, output.modified
        recorded = recorded_run(output.job_file, *place)
        owner = max(filter(None, map(parse_owner, output.owners)), default=None)
        if recorded and (not owner or owner.job == recorded.stem):
            return [FoundRun(recorded, output.history)]
        name, uid = _default_name(output)
        if owner and not (uid and owner.job.endswith(uid)):
            name, _, uid = owner.job.rpartition("-")
        is_damaged = bool(output.job_file) and not recorded
        last = unrecorded_run(name or posixpath.basename(output.path) or ".", uid, is_damaged, *place)
        return [FoundRun(last, output.history), *([FoundRun(recorded, "")] if recorded else [])]


def _default_name(output: OutputFolder) -> tuple[str, str]:
    """The job's name and the start of its UID, if the folder is named for them."""
    found = DEFAULT_OUTPUT.search(output.path)
    return (found["name"], found["uid"]) if found else ("", "")


def _recency(found: FoundRun) -> tuple[float, bool, float]:
    """A copy of a folder gives way to its original."""
    run = found.run
    at_home = run.folder.rstrip("/").endswith(run.status.output_dir or "")
    return run.ended.timestamp(), at_home, run.created.timestamp()


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMES_SHOWN:,} more" if paths[_NAMES_SHOWN:] else ""
    return ", ".join(path if path.isprintable() else ascii(path) for path in paths[:_NAMES_SHOWN]) + more
