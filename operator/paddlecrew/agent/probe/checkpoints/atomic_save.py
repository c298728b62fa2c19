"""Has each file of a save appear whole, and records the save in the journal."""

from __future__ import annotations

import glob
import os
import shutil
import stat
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator, Sequence

from ..events import emit
from ..exit_hooks import script_name
from ..patching import guarded, job, own_modules
from ..paths import private_folder, stamp_of
from ..training.steps import steps
from .earlier_saves import earlier
from .folder_owners import end_if_superseded
from .journal import KEPT, Journal, Save, digest, named_sources

# More files between two steps are a dump of features, not a checkpoint. They still appear whole.
_MOST_FILES = 256


class Saver:
    def __init__(self) -> None:
        self.journal = Journal(job.output_dir, job.rank)
        # A suite that saves with no function of its own says here which file completes which checkpoint.
        self.after_file: Callable[[str], None] | None = None
        self._draft_folders: dict[str, str | None] = {}
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._name, self._count = os.urandom(6).hex(), 0
        self._save: Save | None = None
        self._described = self._recording_off = self._in_suite = False
        self._files_before_training = 0

    def program(self) -> str:
        """The id of this process's description in the journal."""
        if not self._described:
            self._described = True
            named = map(os.path.abspath, named_sources(sys.argv))
            self.journal.describe_program(self._name, job, [*own_modules(), *named])
        return self._name

    def save_file(self, target: Any, write: Callable[[Any], Any]) -> Any:
        """Only `write` may fail the program. Where a draft cannot take the file's place, it gets the target itself."""
        end_if_superseded(job.claim)
        path, draft, save = guarded(self._prepare)(target) or (None, None, None)
        if not path or not draft:
            result = write(target)
            if path:
                guarded(self._finish)(save, path, stamp_of(path))
            return result
        try:
            result = write(draft)
            end_if_superseded(job.claim)
            stamp = stamp_of(draft)
            guarded(self._set_aside)(save, path)
            with suppress(OSError):
                shutil.copymode(path, draft)
            try:
                os.replace(draft, path)
            except OSError:  # As for a file that is mounted by itself.
                shutil.copyfile(draft, path)
                stamp = stamp_of(path)
        finally:
            shutil.rmtree(os.path.dirname(draft), ignore_errors=True)
        guarded(self._finish)(save, path, stamp)
        return result

    def note(self, path: str, is_open: bool = False) -> None:
        """Records a file that the program writes in its own way."""
        path = os.path.realpath(path)
        self._finish(self._begin(path), path, None if is_open else stamp_of(path))

    def _prepare(self, target: Any) -> tuple[str, str | None, Save | None] | None:
        given = os.fspath(target)
        if not isinstance(given, str) or "\0" in given or not os.path.basename(given):
            return None
        # Through a symbolic link, it is the file behind it that is replaced.
        path = os.path.realpath(given)
        status = os.stat(path) if os.path.exists(path) else None
        if os.path.abspath(given).startswith(("/proc/", "/dev/fd/", "/dev/std")) or not os.path.isdir(
            os.path.dirname(path)
        ):
            return None
        if status and not (stat.S_ISREG(status.st_mode) and os.access(path, os.W_OK)):
            return None
        save = self._begin(path)
        # A rename would part a hard link from its twins.
        folder = None if status and _has_twins(path, status) else self._draft_folder(os.path.dirname(path))
        if not folder:
            earlier.keep(path, stays=True)
            return path, None, save
        # Under its own name, which torch.save writes into the file.
        return path, os.path.join(_new_folder(folder), os.path.basename(given)), save

    def _draft_folder(self, parent: str) -> str | None:
        """If possible out of sight of a program that lists its checkpoints. None on a volume that cannot rename."""
        if parent not in self._draft_folders:
            places = (self.journal.drafts, parent)
            self._draft_folders[parent] = next((place for place in places if _can_rename(place, parent)), None)
        return self._draft_folders[parent]

    def _begin(self, path: str) -> Save | None:
        """Returns the save that the file is part of, if it is recorded."""
        with self._lock, suppress(OSError):
            name = job.short(path)
            if self._save and not self._in_suite and (name in self._save.begun or self._save.step != steps.step):
                self.seal()
            self._files_before_training += not steps.taken
            if self._recording_off or (not steps.taken and self._files_before_training > _MOST_FILES):
                return None
            save = self._save or self._open()
            if len(save.begun) < _MOST_FILES:
                save.begun.append(name)
                self.journal.append("save", save.id, begun=[name])
                return save
        return None

    def _open(self, **fields: Any) -> Save:
        self._count += 1
        fields.update(run=job.run, lineage=job.lineage, program=self.program(), script=script_name(), step=steps.step)
        save = self._save = Save(f"{self._name}-{self._count}", **fields)
        self.journal.append("save", save.id, **fields)
        steps.after_next.append(lambda: self.seal() if self._save is save and not self._in_suite else None)
        return save

    def _set_aside(self, save: Save | None, path: str, copy: bool = False) -> None:
        """Until the save is sealed, a link holds the file's previous version, for the agent to put back."""
        if save and os.path.exists(path):
            with suppress(OSError):
                os.makedirs(self.journal.previous, exist_ok=True)
                (shutil.copy2 if copy else os.link)(path, self.journal.previous_version(save, job.short(path)))

    def _finish(self, save: Save | None, path: str, stamp: list[int] | None) -> None:
        with self._lock, suppress(OSError):
            if not save:
                return
            _emit_saved(path, save.step)
            save.files[job.short(path)] = stamp
            self.journal.append("save", save.id, files={job.short(path): stamp})
            if self.after_file:
                self.after_file(path)
            # A thread may save while the steps go on. With no steps to go by, each file is a save of its own.
            if save is not self._save:
                self._seal(save)
            elif not steps.taken and not self._in_suite:
                self.seal()

    def seal(self, **fields: Any) -> None:
        with self._lock, suppress(OSError):
            save, self._save = self._save, None
            if save:
                self._seal(save, **fields)

    def _seal(self, save: Save, **fields: Any) -> None:
        if save.sealed or set(save.begun) - set(save.files):
            return
        save.sealed = True
        self.journal.append("save", save.id, sealed=True, **fields)
        for name in save.begun:
            with suppress(OSError):
                os.unlink(self.journal.previous_version(save, name))

    def finish(self) -> None:
        """The process is ending well."""
        self.seal()
        if self._described:
            with suppress(OSError):
                self.journal.append("program", self._name, finished_with=digest(sys.argv))

    def begin_checkpoint(self, call: str, folder: str, plain_files: Sequence[str], partial: bool) -> None:
        """With no folder it is named by its .pdopt file. The suite overwrites `plain_files` without the framework."""
        self.seal()
        self._open(call=call, checkpoint=folder and job.short(folder), partial=partial)
        self._in_suite = True
        for path in plain_files:
            self._set_aside(self._begin(path), path, copy=True)

    def end_checkpoint(self, other_files: Sequence[str]) -> None:
        save, in_suite, self._in_suite = self._save, self._in_suite, False
        if save and in_suite:
            stamps = {job.short(path): stamp_of(path) for path in other_files}
            save.files.update(stamps)
            prefix = next((path[: -len(".pdopt")] for path in save.files if path.endswith(".pdopt")), "")
            if checkpoint := save.checkpoint or prefix:
                _emit_saved(job.long(checkpoint), save.step)
                self.seal(files=stamps, checkpoint=checkpoint)

    def abandon_checkpoint(self) -> None:
        if self._in_suite:
            self._save, self._in_suite = None, False

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For a checkpoint that all ranks write, and that one of them records as a whole."""
        self._recording_off = True
        try:
            yield
        finally:
            self._recording_off = False


def _has_twins(path: str, status: os.stat_result) -> bool:
    """A link of our own does not count, as when another rank is replacing the same file."""
    if status.st_nlink == 1:
        return False
    ours, output = 0, glob.escape(job.output_dir)
    for pattern in (f"{private_folder(output)}/*/previous/*", f"{output}/{KEPT}/**"):
        for link in glob.glob(pattern, recursive=True):
            with suppress(OSError):
                ours += os.path.samestat(os.stat(link), status)
    now = os.stat(path)
    return os.path.samestat(now, status) and min(now.st_nlink, status.st_nlink) - ours > 1


def _emit_saved(path: str, step: int) -> None:
    emit("saved", path=path, step=step, device=os.stat(os.path.dirname(path)).st_dev)


def _new_folder(parent: str) -> str:
    os.makedirs(parent, exist_ok=True)
    return tempfile.mkdtemp(prefix=".saving-", dir=parent)


def _can_rename(source: str, dest: str) -> bool:
    """Tries it with an empty file."""
    try:
        folder = _new_folder(source)
    except OSError:
        return False
    trial, moved = os.path.join(folder, "trial"), os.path.join(dest, os.path.basename(folder) + "-trial")
    try:
        open(trial, "wb").close()
        os.replace(trial, moved)
        os.unlink(moved)
    except OSError:
        return False
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return True


saver = Saver()
