"""What earlier attempts have saved: whether this process went on from it and, if not, keeping it from harm."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Any

from ..events import emit
from ..exit_hooks import script_name
from ..patching import guarded, job, warn
from ..paths import files_under, is_within, private_folder, refresh
from ..training.steps import steps
from .journal import KEPT, Journal, Program, Save, changes_since, digest, kept_path


class EarlierSaves:
    def __init__(self) -> None:
        self._programs: dict[str, Program] = {}
        # A stamp finds a file that the program has renamed, and a path one that another rank wrote last.
        self._by_stamp: dict[tuple[int, ...], Save] = {}
        self._by_path: dict[str, Save] = {}
        self._own_latest: Save | None = None
        self._remedy = "have it load its newest checkpoint, or give the job a spec.resume"
        self._read: tuple[Save, str] | None = None
        self._loaded: tuple[Save, str] | None = None
        self._settled = self._warned = self._keeping = False
        # By lineage and training call, the step that the process went on from. Files of later steps are kept.
        self._resumed_at: dict[tuple[str, str], int] = {}
        self._own_saves: set[str] = set()
        # And so is all in this folder.
        self.protected_folder = ""

    def read(self) -> None:
        for rank in dict.fromkeys(("trainer-0", job.rank)):
            records = Journal(job.output_dir, rank).read()
            self._programs.update(records.programs)
            self._own_saves = set(records.saves)
            for save in records.saves.values():
                if not save.step:
                    continue
                for path, stamp in save.files.items():
                    self._by_path[job.long(path)] = self._by_stamp[tuple(stamp or ())] = save
                if rank == job.rank and save.files and save.run != job.run and self._is_own(save):
                    # One that ended well with other arguments was another fold or stage.
                    finished_with = records.programs.get(save.program, Program()).finished_with
                    self._own_latest = save if finished_with in ("", digest(sys.argv)) else self._own_latest
        self._by_path = {path: save for path, save in self._by_path.items() if save.run != job.run}
        self._by_stamp = {stamp: save for stamp, save in self._by_stamp.items() if save.run != job.run}
        # A hook cannot be removed, so a first attempt has none.
        if self._by_path:
            sys.addaudithook(self._audit)

    def _is_own(self, save: Save) -> bool:
        return (save.lineage, save.script) == (job.lineage, script_name())

    def _audit(self, event: str, args: Any) -> None:
        if event in _FILE_EVENTS:
            guarded(self._see)(event, args)

    def _see(self, event: str, args: Any) -> None:
        path = args[1] if event == "os.rename" else args[0]
        if self._keeping or not isinstance(path, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(path)
        if event == "shutil.rmtree":
            for file in files_under(path):
                self.keep(file)
        elif event != "open":
            # The last argument is the folder that a relative path starts from, if it is not the current one.
            if os.path.isabs(path) or args[-1] in (None, -1):
                self.keep(path, follow_link=False)
        elif args[2] & os.O_TRUNC:
            self.keep(path, stays=True)
        elif not self._settled and (save := self._save_of(path)):
            self._read = save, path

    def _save_of(self, path: str) -> Save | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        found = self._by_stamp.get((status.st_size, status.st_mtime_ns))
        return found or (self._by_path.get(os.path.realpath(path)) if status.st_size else None)

    def loaded(self, path: str) -> None:
        """Merely to read a file, as for a copy, is not to resume from it."""
        save = None if self._settled else self._save_of(path)
        if save and self._is_own(save) and (not self._loaded or save.step > self._loaded[0].step):
            self._loaded = save, path
            self._go_on_from(save)

    def _go_on_from(self, save: Save) -> None:
        self._resumed_at[save.lineage, save.call] = self._resumed_at[save.lineage, ""] = save.step
        steps.go_to(save.step)

    def restored(self) -> None:
        """An optimizer has been given a state, which the program may have read without its framework."""
        if self._read and not self._loaded:
            self.loaded(self._read[1])

    def begin_call(self, latest: Save | None, remedy: str) -> None:
        """A suite's training call counts from 0, and only its own saves are its to resume from."""
        self._own_latest, self._remedy = latest, remedy
        if steps.taken:
            self._settled, self._read, self._loaded = False, None, None
            steps.go_to(0)
            steps.after_next.append(self.settle)

    def settle(self) -> None:
        """At the first step it is plain whether the process has resumed."""
        if self._loaded and not self._settled:
            self._emit_resumed(*self._loaded)
        elif self._own_latest and not self._settled:
            self._warn_started_over(self._own_latest)
        self._settled = True

    def resumed(self, save: Save, checkpoint: str) -> None:
        refresh(f"{checkpoint}/.")
        self._settled = True
        self._go_on_from(save)
        self._emit_resumed(save, checkpoint)

    def resumed_from_state(self, folder: str, step: int, prefix: str) -> None:
        """It may have come from memory, so no save of the journal stands for it."""
        programs = [id for id in self._programs if id.startswith(prefix)]
        self.resumed(Save("", lineage=job.lineage, program=programs[-1] if programs else "", step=step), folder)

    def _emit_resumed(self, save: Save, checkpoint: str) -> None:
        changes = changes_since(self._programs.get(save.program), job)
        emit("resumed", checkpoint=job.short(os.path.realpath(checkpoint)), step=save.step, **changes)

    def _warn_started_over(self, latest: Save) -> None:
        self._warned = True
        saved = latest.checkpoint or next(iter(latest.files))
        warn(
            "StartedOver",
            f"started from scratch, although {latest.run} had saved {saved} at step {latest.step}; {self._remedy}. "
            f"Files that it replaces are kept in {_kept_folder(latest)}",
        )

    def keep(self, path: str, stays: bool = False, follow_link: bool = True) -> None:
        """Call it before the file is replaced or removed or, with `stays`, written in place."""
        save = self._save_of(path) if follow_link or not os.path.islink(path) else None
        if not save:
            return
        path = os.path.realpath(path)
        self._by_path.pop(path, None)
        outdated = save.step <= self._resumed_at.get((save.lineage, save.call), 0)
        if outdated and os.path.dirname(path) != self.protected_folder:
            return
        dest = kept_path(job, save.run, path)
        if os.path.exists(dest) or any(is_within(path, each) for each in _OUR_FOLDERS):
            return
        self._keeping = True
        try:
            _duplicate(path, dest, link=not stays)
        finally:
            self._keeping = False
        if not self._warned and save.id in self._own_saves:
            self._warned = True
            what = f"{job.short(path)}, which {save.run} had saved at step {save.step}"
            warn("FilesKept", f"replaces {what}; such files are kept in {_kept_folder(save)}")


_OUR_FOLDERS = os.path.join(job.output_dir, KEPT), private_folder(job.output_dir)
_FILE_EVENTS = frozenset(("open", "os.rename", "os.remove", "shutil.rmtree"))


def _duplicate(path: str, dest: str, link: bool) -> None:
    os.makedirs(os.path.dirname(dest), exist_ok=True)
    try:
        if link:
            return os.link(path, dest)
    except FileExistsError:  # Another rank writes the same file.
        return None
    except OSError:
        pass
    draft = f"{dest}.{os.urandom(4).hex()}.partial"
    shutil.copy2(path, draft)
    return os.replace(draft, dest)


def _kept_folder(save: Save) -> str:
    return job.short(os.path.join(job.output_dir, KEPT, save.run))


earlier = EarlierSaves()
