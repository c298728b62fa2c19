"""Writes files whole or not at all, and never over one of the user's own."""

import contextlib
import errno
import filecmp
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError


@contextlib.contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Gives a file to fill. If it comes out as the target is, the target keeps its date, and staging passes over it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temp = target.with_name(f".draft-{secrets.token_hex(4)}{target.suffix}")
    temp.touch()
    try:
        yield temp
        if not (target.exists() and filecmp.cmp(temp, target, shallow=False)):
            temp.replace(target)
    finally:
        temp.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, bytes], is_ours: Callable[[Path], bool] = lambda _: False) -> None:
    """Writes none if one is in the way. A file that already has its content is left as it is."""
    changed = {path: content for path, content in contents.items() if not _holds(path, content)}
    for path in changed:
        check_replaceable(path, is_ours)
    for path, content in changed.items():
        with explain_write_errors(path.parent), atomic_write(path) as temp:
            temp.write_bytes(content)


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if os.path.lexists(path) and (path.is_symlink() or not path.is_file() or not is_ours(path)):
        raise TrainerError(
            "OutputOccupied", f"{path} exists, and is not what this command writes; move it away, or write elsewhere"
        )


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


@contextlib.contextmanager
def explain_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise TrainerError("DiskFull", f"no space is left for {folder}; free some or grow the volume") from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EXDEV):
            raise TrainerError(
                "VolumeNotWritable", f"cannot write to {folder}: {error.strerror}; check the path and who owns it"
            ) from None
        raise


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)
