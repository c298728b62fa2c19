"""The agent's part in resuming: it undoes a save that was cut short, and finds the checkpoint of spec.resume."""

from __future__ import annotations

import glob
import os
import re
import shutil
from contextlib import suppress

from paddlecrew.agent.logs.output import say
from paddlecrew.agent.probe.channel import JobInfo
from paddlecrew.agent.probe.checkpoints.journal import KEPT, Journal, Records, Save, Start, changes_since, digest
from paddlecrew.agent.probe.paths import files_under, is_within, private_folder, refresh, stamp_of
from paddlecrew.protocol.messages import Resumed

from .integrity import is_cut_short, shape, torn_files

# Of each journal. It holds some hundred saves, and every pod reads those of all ranks.
_RECENT_BYTES = 2**19
_OF_A_FRAMEWORK = (".pdparams", ".pdopt", ".pt", ".pth", ".ckpt")
_NUMBERS = re.compile(r"\d+")


class Checkpoints:
    """Make one for a pod before its ranks start. Each pod comes to the same result, whichever is first."""

    def __init__(self, job: JobInfo) -> None:
        self._job = job
        self._records: dict[str, Records] = {}
        with suppress(FileNotFoundError):
            ranks = [name for name in os.listdir(private_folder(job.output_dir)) if re.fullmatch(r"[a-z]+-\d+", name)]
            self._records = {rank: Journal(job.output_dir, rank).read(_RECENT_BYTES) for rank in ranks}
        self._saves = {
            rank: [save for save in records.saves.values() if save.run and save.run != job.run]
            for rank, records in self._records.items()
        }
        self._torn = torn_files(self._saves)

    def undo_torn_saves(self) -> None:
        """Puts back the files that such a save had already replaced, so that all are of the save before it."""
        for rank, saves in self._saves.items():
            journal = Journal(self._job.output_dir, rank)
            torn = [(save, path) for save in saves for path in save.begun if (save.id, path) in self._torn]
            for save, path in torn if os.path.isdir(journal.previous) else ():
                # Another job may have written there since.
                if not save.files.get(path) or stamp_of(self._job.long(path)) == save.files[path]:
                    with suppress(OSError):
                        os.replace(journal.previous_version(save, path), self._job.long(path))
                        say(f"put back the earlier {path}, as its save at step {save.step} was cut short")

    def prune_kept(self) -> None:
        """Leaves the files of the run that got furthest, and of the latest. The one that starts may add a third."""
        furthest: dict[str, int] = {}
        kept = os.path.join(self._job.output_dir, KEPT)
        for save in Journal(self._job.output_dir, self._job.rank).read().saves.values() if os.path.isdir(kept) else ():
            if save.run and os.path.isdir(os.path.join(kept, save.run)):
                furthest[save.run] = max(save.step, furthest.get(save.run, 0))
        for run in list(furthest)[:-1]:
            if run != max(furthest, key=furthest.__getitem__):
                shutil.rmtree(os.path.join(kept, run), ignore_errors=True)

    def newest(self, pattern: str, rank: str, shared: bool) -> Resumed | None:
        """The newest whole match that this job, or one that it retries, has saved. `rank` has listed the matches.

        `shared` says that other jobs may write in the working folder.
        """
        job, matches = self._job, _matches(pattern, self._job)
        programs = {id: program for records in self._records.values() for id, program in records.programs.items()}
        oldest_first = sorted(matches, key=lambda path: (matches[path][1], [int(n) for n in _NUMBERS.findall(path)]))
        while oldest_first:
            path = oldest_first.pop()
            written = self._recorded_files(path)
            latest = max((save for save, _ in written), key=lambda save: save.step, default=None)
            start = None if latest else self._run_that_changed(matches[path][0], rank)
            # The probe would have seen this job save such a file.
            if start and start.probed and shared and not is_within(path, job.output_dir):
                start = None if any(each.endswith(_OF_A_FRAMEWORK) for each in files_under(path)) else start
            origin, torn = latest or start, any((save.id, name) in self._torn for save, name in written)
            if origin and origin.lineage == job.lineage and not torn and _looks_whole(path, oldest_first[-2:]):
                step = (latest.step if latest else 0) or None
                return Resumed(job.short(path), step, **changes_since(programs.get(origin.program), job))
        return None

    def _run_that_changed(self, mark: str, rank: str) -> Start | None:
        """For what the probe did not see written: the last run that did not find it so, and left it as it is."""
        starts = self._records.get(rank, Records()).starts.values()
        changed = [start for start in starts if start.id != self._job.run and mark not in start.found]
        return next((start for start in changed[-1:] if start.left is None or mark in start.left), None)

    def _recorded_files(self, match: str) -> list[tuple[Save, str]]:
        """The saves that wrote what is there now, each with its name for the file."""
        stamps = {self._job.short(path): stamp_of(path) for path in files_under(match)}
        present = {tuple(stamp) for stamp in stamps.values() if stamp}
        return [
            (save, name)
            for saves in self._saves.values()
            for save in saves
            for name, stamp in save.files.items()
            if (tuple(stamp) in present if stamp else name in stamps)
        ]


def _looks_whole(match: str, older: list[str]) -> bool:
    """No file ends before its format does, and it has the files that the matches before it all have."""
    parts = _parts(match)
    usual = set.intersection(*(set(map(shape, _parts(each))) for each in older)) if older else set()
    return bool(parts) and usual <= set(map(shape, parts)) and not any(map(is_cut_short, parts.values()))


def _parts(match: str) -> dict[str, str]:
    """A folder's files, or the files that share a file's stem, by their names without that."""
    if os.path.isdir(match):
        return {os.path.relpath(path, match): path for path in files_under(match)}
    stem = os.path.splitext(match)[0]
    alike = [path for path in glob.glob(glob.escape(stem) + ".*") if os.path.splitext(path)[0] == stem]
    return {path[len(stem) :]: path for path in (match, *alike) if os.path.isfile(path)}


def _matches(pattern: str, job: JobInfo) -> dict[str, tuple[str, int]]:
    """By real path: a mark that changes with any file of the match, and the time of the last change."""
    found = {}
    refresh(os.path.join(job.working_dir, pattern))
    ours = private_folder(job.output_dir), os.path.join(job.output_dir, KEPT)
    for match in glob.glob(os.path.join(glob.escape(job.working_dir), pattern), recursive=True):
        path = os.path.realpath(match)
        stamps = list(filter(None, map(stamp_of, files_under(path))))
        if stamps and not any(is_within(path, folder) for folder in ours):
            found[path] = digest(stamps), max(stamp[1] for stamp in stamps)
    return found


def marks_of(pattern: str, job: JobInfo) -> list[str]:
    return [mark for mark, _ in _matches(pattern, job).values()]


def clear_drafts(job: JobInfo) -> None:
    journal = Journal(job.output_dir, job.rank)
    for folder in (journal.drafts, journal.previous):
        shutil.rmtree(folder, ignore_errors=True)
