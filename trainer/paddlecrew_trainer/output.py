"""The right to change a job's output folder, which only the newest attempt has.

A rank behind a network partition may outlive its attempt. So each run prepares its files in a staging folder of its
own, and changes the output only by renaming into or out of that folder. A new run takes the older staging folders
away. From then on their owners' renames fail, with no moment between a check and a write.
"""

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError

_CLAIM = "claim"


class Output:
    def __init__(self, folder: Path, attempt: int) -> None:
        self.folder = folder
        self._attempt = attempt
        self._staging = folder / f".staging-{attempt}-{secrets.token_hex(4)}"
        with explain_write_errors(folder):
            # The lock comes before the name, so that nobody takes this run for a dead one.
            unnamed = folder / f".new{self._staging.name}"
            try:
                unnamed.mkdir(parents=True)
            except FileNotFoundError:  # As under /proc, where nothing can be made.
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES)) from None
            self._claim = (unnamed / _CLAIM).open("w")
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(self._claim, fcntl.LOCK_EX)
            unnamed.rename(self._staging)
        try:
            self._take_over()
        except TrainerError:
            self.close()
            raise

    def close(self) -> None:
        self._claim.close()
        shutil.rmtree(self._staging, ignore_errors=True)

    @contextlib.contextmanager
    def publishing(self, target: Path) -> Iterator[Path]:
        """Gives an empty folder to fill, which then replaces `target` whole and on disk."""
        with self._as_owner():
            draft = self._staging / target.name
            draft.mkdir()
            yield draft
            for path in (*draft.rglob("*"), draft):
                sync(path)
            # Parameter servers and Paddle's exporter make missing parents, and so may have made a staging folder anew.
            (self._staging / _CLAIM).stat()
            target.parent.mkdir(exist_ok=True)
            if target.exists():
                target.rename(self._staging / "replaced")
            draft.rename(target)
            sync(target.parent)
            shutil.rmtree(self._staging / "replaced", ignore_errors=True)

    def remove(self, path: Path) -> None:
        with self._as_owner():
            shutil.rmtree(path.rename(self._staging / f"removed-{secrets.token_hex(4)}"), ignore_errors=True)

    def _take_over(self) -> None:
        others = [path for path in self.folder.glob(".staging-*-*") if path != self._staging]
        # A higher attempt that is dead belongs to an earlier job with the same output folder.
        if any(int(path.name.split("-")[1]) > self._attempt and _is_held(path / _CLAIM) for path in others):
            raise self._superseded()
        for path in others:
            with self._as_owner(), contextlib.suppress(FileNotFoundError):
                shutil.rmtree(path.rename(self._staging / path.name), ignore_errors=True)

    @contextlib.contextmanager
    def _as_owner(self) -> Iterator[None]:
        with explain_write_errors(self.folder):
            try:
                yield
            except OSError:
                if not (self._staging / _CLAIM).exists():
                    raise self._superseded() from None
                raise

    def _superseded(self) -> TrainerError:
        return TrainerError(
            "Superseded", f"a newer run has taken over {self.folder}, so attempt {self._attempt} of this one stops"
        )


@contextlib.contextmanager
def explain_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise TrainerError("DiskFull", f"no space is left for {folder}; free some or grow the volume") from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise TrainerError(
                "VolumeNotWritable", f"cannot write to {folder}: {error.strerror}; check the path and who owns it"
            ) from None
        raise


def _is_held(claim: Path) -> bool:
    try:
        with claim.open() as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
