"""A job's results: makes them reachable from its output folder, and saves them from going with the pod."""

from __future__ import annotations

import errno
import filecmp
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Collection, Iterable

from paddlecrew.agent.probe.channel import JobInfo
from paddlecrew.agent.probe.checkpoints.journal import KEPT
from paddlecrew.agent.probe.paths import is_within, private_folder
from paddlecrew.protocol.messages import Diagnosis

_MOST_RESULTS = 32
_LARGEST_JOB_FILE = 2**24
RESCUED = "rescued"
_OUR_NAMES = ("logs", KEPT, RESCUED, "job.json")


class Results:
    """The links are there only while no rank runs, so a program sees its folders as it would without us.

    One that copies its model to OUTPUT_DIR would otherwise copy it onto itself.
    """

    def __init__(self, job: JobInfo, owns_folder: bool, checkpoint_pattern: str | None) -> None:
        self._job, self._owns_folder = job, owns_folder
        self._work, self._output = Path(job.working_dir), Path(job.output_dir)
        self._code: set[str] = set()
        # What is known to hold checkpoints. Other new files may be caches of the code that made them.
        self._saved = {"output", *Path(checkpoint_pattern or "").parts[:1]} - {"/", ".."}
        self._noted: dict[str, Any] = {}
        self.paths: list[str] = []

    def take_over(self) -> None:
        """Before the ranks start. After `retry --code` the checkpoints move to the new copy of the code."""
        noted = _read_note(self._job)
        same = noted.get("folder") == self._job.short(self._job.working_dir)
        self._code = set(noted["code"] if same else os.listdir(self._work))
        if noted.get("lineage") != self._job.lineage:
            return
        self._saved.update(noted["saved"])
        for name in noted["saved"] if self._owns_folder and not same else ():
            _carry(Path(self._job.long(noted["folder"]), name), self._work / name, move=noted["owned"])

    def saved(self, path: str) -> bool:
        """Whether that is news."""
        before = self._saved
        if is_within(path, self._job.working_dir) and not is_within(path, self._job.output_dir):
            self._saved = before | set(Path(path).relative_to(self._work).parts[:1])
        return self._saved != before

    def scan(self, link: bool = False) -> None:
        """In a folder that jobs share, a new file may be another job's."""
        present = set(os.listdir(self._work))
        new = {name for name in present - self._code if self._owns_folder and not name.startswith((".", "__pycache__"))}
        saved = self._saved & present
        names = sorted(saved | new, key=lambda name: (name not in saved, name))[:_MOST_RESULTS]
        # A link to a folder that holds the link would never end.
        apart = [name for name in names if not is_within(self._job.output_dir, os.path.realpath(self._work / name))]
        links = {f"work-{name}" if name in _OUR_NAMES else name: name for name in (apart if link else ())}
        note = {"folder": self._job.short(self._job.working_dir), "lineage": self._job.lineage}
        self._note({**note, "owned": self._owns_folder, "code": sorted(self._code), "saved": sorted(saved)}, links)
        for own_name, name in links.items():
            _link(self._work / name, self._output / own_name)
        self.paths = [self._job.short(str(self._work / name)) for name in names]

    def _note(self, note: dict[str, Any], links: dict[str, str]) -> None:
        note["links"] = {own: os.path.relpath(self._work / name, self._output) for own, name in links.items()}
        if note != self._noted and (self._owns_folder or note["saved"]):
            path = _note_path(self._job)
            path.parent.mkdir(exist_ok=True)
            path.with_suffix(".new").write_text(json.dumps(note))
            path.with_suffix(".new").replace(path)
            self._noted = note


def check_nothing_is_lost(output: str) -> Diagnosis | None:
    """For a job with no volume. It may write to OUTPUT_DIR only what is ours or in a rank's LOG_DIR."""
    ours = re.compile(
        rf"{re.escape(private_folder(output))}|{re.escape(output)}/(logs/[a-z]+|{KEPT}/[^/]+-attempt)-[0-9]+"
    )
    for folder, folders, files in os.walk(output):
        if files:
            name = os.path.relpath(os.path.join(folder, min(files)), output)
            hint = "add volume: {} to the spec, or scratch: true if the file may be lost"
            why = f"to OUTPUT_DIR, which goes with the pod since the job has no volume; {hint}"
            return Diagnosis("NoVolume", f"wrote {name[:200]!r} {why}", retry=False)
        folders[:] = [name for name in folders if not ours.fullmatch(os.path.join(folder, name))]
    return None


def write_job_file(output: Path, text: str, pod: str) -> None:
    """Leaves job.json. It may replace only an earlier job's, and not a user's job file or a program's own."""
    path, partial = output / "job.json", output / f".job.json.{pod}"
    if os.path.lexists(path) and not _is_of_finished_job(path):
        raise OSError(errno.EEXIST, "a file of that name is someone else's")
    output.mkdir(parents=True, exist_ok=True)
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _is_of_finished_job(path: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
        document = json.loads(file.read(_LARGEST_JOB_FILE))
        return bool(document["kind"] == "TrainingJob" and document["status"]["completionTime"])
    return False


def _has_copy(output: str, paths: Iterable[str]) -> bool:
    by_size: dict[int, list[str]] = {}
    for path in filter(os.path.isfile, paths):
        by_size.setdefault(os.path.getsize(path), []).append(path)
    for folder, folders, files in os.walk(output):
        if folder == output:
            folders[:] = set(folders) - {KEPT, RESCUED, os.path.basename(private_folder(output))}
        for path in (os.path.join(folder, name) for name in files):
            # A link may lead back to the pod's disk.
            with suppress(OSError):
                twins = () if os.path.islink(path) else by_size.get(os.path.getsize(path), ())
                if any(filecmp.cmp(path, twin, shallow=False) for twin in twins):
                    return True
    return False


def rescue(job: JobInfo, paths: Collection[str]) -> None:
    """Copies what was saved on the pod's own disk to the output folder, each file under its whole path.

    A program that has copied one of them there itself has chosen what it wants.
    """
    if _has_copy(job.output_dir, paths):
        return
    for path in filter(os.path.exists, paths):
        dest = Path(job.output_dir, RESCUED, job.rank, path.lstrip("/"))
        dest.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(path):
            shutil.copytree(path, dest, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, dest)


def remove_links(job: JobInfo) -> None:
    for name, way in _read_note(job).get("links", {}).items():
        with suppress(OSError):
            if os.readlink(Path(job.output_dir, name)) == way:
                Path(job.output_dir, name).unlink()


def _note_path(job: JobInfo) -> Path:
    return Path(private_folder(job.output_dir), "working-folder.json")


def _read_note(job: JobInfo) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_note_path(job).read_bytes()))
    return {}


def _link(target: Path, link: Path) -> None:
    """Relative, so that it holds wherever the volume is mounted. Some volumes have no links."""
    with suppress(OSError):
        link.symlink_to(os.path.relpath(target, link.parent))


def _carry(source: Path, dest: Path, move: bool) -> None:
    """What moves leaves a link behind. Every pod does this, and all but the first find it done."""
    if source.exists() and not os.path.lexists(dest):
        if move and not source.is_symlink():
            with suppress(OSError):
                source.rename(dest)
                _link(dest, source)
        else:
            _link(source.resolve(), dest)
    elif source.is_dir() and dest.is_dir() and not source.samefile(dest):
        for entry in source.iterdir():
            _carry(entry, dest / entry.name, move)
