"""Changes a job's output folder, for as long as this run holds its lock.

A rank behind a network partition may outlive its attempt. So each run prepares its files in a staging folder of its
own, and changes the output only by renaming through an empty folder in there, its gate. A new run takes the older
gates away. From then on their owners' renames fail, with no moment between a check and a write.
"""

import contextlib
import errno
import logging
import os
import random
import re
import secrets
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paddlecrew_trainer.checksums import file_names, remove_emptied, short_hash
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage import lease
from paddlecrew_trainer.storage.atomic_write import explain_write_errors, sync, sync_tree

GATE = "gate"
_STAGING = re.compile(r"\.staging-([0-9]+)-[0-9a-f]{8}(-[0-9a-f]{16})?")
_MOST_SECONDS_TO_YIELD = 0.2

log = logging.getLogger(__name__)


class Holder(NamedTuple):
    file: Path
    attempt: int
    job: str


class OutputLock:
    def __init__(self, folder: Path, attempt: int, job: str | None) -> None:
        """Makes a staging folder, and takes other runs' gates away. A run that is refused has changed nothing."""
        self._folder, self._attempt = folder, attempt
        self._job = f"-{short_hash(job.encode())}" if job else ""
        while True:
            holders = self._holders()
            for holder in holders:
                self._check(holder)
            self.staging = folder / f".staging-{attempt}-{secrets.token_hex(4)}{self._job}"
            self.gate = self.staging / GATE
            self.gate.mkdir(parents=True)
            self._lease = lease.Lease(self.staging)
            # Of two runs that begin together, at least one sees the other here.
            if {holder.file for holder in self._holders() - holders} <= {self._lease.file}:
                break
            self.close()
            time.sleep(random.uniform(0, _MOST_SECONDS_TO_YIELD))
        try:
            for holder in holders:
                self._evict(holder.file.parent)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._lease.close()
        shutil.rmtree(self.staging, ignore_errors=True)

    def superseded(self) -> TrainerError:
        return TrainerError(
            "Superseded", f"a newer run has taken over {self._folder}, so attempt {self._attempt} of this one stops"
        )

    def _holders(self) -> set[Holder]:
        return {
            Holder(file, int(named[1]), named[2] or "")
            for path in self._folder.glob(".staging-*")
            if (named := _STAGING.fullmatch(path.name)) and not path.is_symlink()
            for file in lease.lease_files(path)
        }

    def _check(self, holder: Holder) -> None:
        if lease.is_renewable(holder.file) and not holder.file.with_name(GATE).exists():
            return  # It was evicted, and some volumes keep a file for as long as it is open.
        if holder.job == self._job and holder.attempt < self._attempt:
            return
        if holder.job and self._job:
            # Two live jobs are never given one folder. So the other has ended, whatever a node of its still holds.
            if holder.job != self._job:
                return
            if holder.attempt > self._attempt:
                raise self.superseded()
        if (is_running := lease.is_running(holder.file)) is None:
            log.info("watching for up to %g s whether a run elsewhere uses %s", lease.LEASE_SECONDS, self._folder)
            is_running = lease.is_renewed(holder.file)
        if is_running:
            raise TrainerError(
                "OutputInUse",
                f"another run is training in {self._folder}; wait for it to end, stop it, or use another output folder",
            )

    def _evict(self, staging: Path) -> None:
        """Only the gate is renamed: the rest may hold open files, and SMB renames no folder that does."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree((staging / GATE).rename(self.staging / staging.name), ignore_errors=True)
        shutil.rmtree(staging, ignore_errors=True)


class OutputFolder:
    def __init__(self, folder: Path, attempt: int, job: str | None = None) -> None:
        self.folder = folder
        with explain_write_errors(folder):
            try:
                folder.mkdir(parents=True, exist_ok=True)
                self._lock = OutputLock(folder, attempt, job)
            except FileNotFoundError:  # As under /proc, where nothing can be made.
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES)) from None

    def close(self) -> None:
        self._lock.close()

    def check_folder(self, path: Path) -> None:
        """Refuses what would keep a temporary folder from being renamed into `path`."""
        if os.path.lexists(path) and not (path.is_dir() and path.stat().st_dev == self.folder.stat().st_dev):
            raise in_the_way(path, f"is not a folder on the file system of {self.folder}")

    @contextlib.contextmanager
    def temporary_folder(self, name: str) -> Iterator[Path]:
        """Gives an empty folder to fill and to publish."""
        with self._as_owner():
            (temp := self._lock.staging / name).mkdir()
            try:
                yield temp
            finally:
                shutil.rmtree(temp, ignore_errors=True)

    def publish(self, temp: Path, target: Path, *, record: str, keystone: str, old: Collection[str] = ()) -> None:
        """Puts a temporary folder on disk as `target`, in place of the `old` files there. Any others in it stay.

        A new folder appears at once. In one that exists the `record`, which says whose the files are, is there
        throughout, and the `keystone`, by which readers know a whole folder, goes first and comes last.
        """
        with self._as_owner():
            sync_tree(temp)
            temp = self._pass_gate(temp)
            target.parent.mkdir(exist_ok=True)
            if os.path.lexists(target):
                names = sorted(file_names(temp), key=lambda name: (name != record, name == keystone))
                check_free(target, names, old)
                self.remove(target, sorted(set(old) - {record}, key=lambda name: name != keystone))
                for name in names:
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    (temp / name).replace(target / name)
                sync(target)
                shutil.rmtree(temp, ignore_errors=True)
            else:
                temp.rename(target)
            sync(target.parent)

    def remove(self, folder: Path, names: Sequence[str]) -> None:
        """File by file, so that whatever else the folder holds never leaves it."""
        with self._as_owner():
            for name in names:
                self._pass_gate(folder / name).unlink()
            remove_emptied(folder, names)

    def set_aside(self, path: Path) -> Path:
        """For what may be the user's. It does not pass the gate, where a kill would leave it to be removed."""
        with self._as_owner():
            self._lock.gate.stat()
            return path.rename(self.folder / f"damaged-{path.name}-{secrets.token_hex(4)}")

    def _pass_gate(self, path: Path) -> Path:
        return path.rename(self._lock.gate / secrets.token_hex(4))

    @contextlib.contextmanager
    def _as_owner(self) -> Iterator[None]:
        with explain_write_errors(self.folder):
            try:
                yield
            except OSError:
                if not os.path.exists(self._lock.gate):
                    raise self._lock.superseded() from None
                raise


def check_free(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise in_the_way(folder / name, "was not written by the trainer, or has been changed since")


def is_vacant(path: Path) -> bool:
    """Whether it is a folder that holds at most hidden files, such as a file browser leaves."""
    return path.is_dir() and not path.is_symlink() and all(each.name.startswith(".") for each in path.iterdir())


def in_the_way(path: Path, why: str) -> TrainerError:
    return TrainerError("OutputOccupied", f"{path} {why}; move it away, or use another output folder")
