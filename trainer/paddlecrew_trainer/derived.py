"""Files made from the user's data: built when missing or stale, and whole or not at all.

Many jobs may want the same one at once. A lock makes the others wait for the first. Where a file system has no
locks they all build it, which is as safe, since each builds in a folder of its own and publishes with one rename.
"""

import contextlib
import fcntl
import hashlib
import json
import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.output import explain_write_errors, sync

Build = Callable[[Path], object]

_IN_USE = ".in-use"
# Some file systems grant a lock to each machine, so another's draft may be alive even while we hold it.
_ABANDONED_SECONDS = 24 * 3600
_held: dict[Path, IO[bytes]] = {}

log = logging.getLogger(__name__)


def derived_folder(
    cache: Path, name: str, sources: Iterable[Path], settings: Mapping[str, object], build: Build
) -> Path:
    """A folder under `cache` that `build` has filled. The first source tells one data set from another.

    Each state of the sources has its own folder, so a job that is running keeps the one it began with.
    """
    sources = list(sources)
    family = cache / f"{name}-{_digest([os.path.abspath(sources[0]), settings])}"
    folder = family / (fingerprint := _fingerprint(sources, settings))
    if not _hold(folder):
        with _building(folder, family / ".lock") as workshop:
            if not _hold(folder):
                log.info("building %s", folder)
                (draft := workshop / "draft").mkdir()
                build(draft)
                _check_unchanged(sources, settings, fingerprint)
                (draft / _IN_USE).touch()
                for path in (*draft.rglob("*"), draft):
                    sync(path)
                try:
                    draft.rename(folder)
                except OSError:
                    if not folder.is_dir():
                        raise
                _hold(folder)
                _remove_unused(folder, workshop)
    return folder


def derived_file(target: Path, sources: Iterable[Path], settings: Mapping[str, object], build: Build) -> Path:
    """`target`, as `build` writes it. If the user has made or edited that file, it is left as it is."""
    sources = list(sources)
    stamp, fingerprint = target.with_name(f".{target.name}.source"), _fingerprint(sources, settings)

    def made_from() -> dict[str, str]:
        """The fingerprint for each content that we have given the file."""
        try:
            return dict(json.loads(stamp.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def is_wanted() -> bool:
        return not target.exists() or made_from().get(content_digest(target), fingerprint) != fingerprint

    if is_wanted():
        with _building(target, target.with_name(f".{target.name}.lock")) as workshop:
            if is_wanted():
                log.info("building %s", target)
                build(draft := workshop / target.name)
                _check_unchanged(sources, settings, fingerprint)
                # The stamp goes first and still knows the old content, so a crash between the renames does no harm.
                old = {content_digest(target): ""} if target.exists() else {}
                (workshop / stamp.name).write_text(json.dumps(old | {content_digest(draft): fingerprint}))
                for path in (stamp, target):
                    sync(workshop / path.name)
                    (workshop / path.name).rename(path)
    return target


def content_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _fingerprint(sources: Iterable[Path], settings: Mapping[str, object]) -> str:
    try:
        states = [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in sources]
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot open {error.filename}: {error.strerror}") from None
    return _digest([states, settings])


def _check_unchanged(sources: list[Path], settings: Mapping[str, object], fingerprint: str) -> None:
    """Or a job would train on half of a file that is still being copied."""
    if _fingerprint(sources, settings) != fingerprint:
        raise TrainerError(
            "DataChanged",
            f"{sources[0]} or a file that goes with it changed while it was read; start again once the data is whole",
            retry=True,
        )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


@contextlib.contextmanager
def _building(target: Path, lock: Path) -> Iterator[Path]:
    """Waits for other builders, and gives an empty folder beside the target."""
    with explain_write_errors(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
        with lock.open("ab") as stream:
            prefix = f"{lock.name}-draft-"
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(stream, fcntl.LOCK_EX)
                for path in target.parent.iterdir():
                    if path.name.startswith(prefix) and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                        shutil.rmtree(path, ignore_errors=True)
            workshop = target.parent / f"{prefix}{secrets.token_hex(4)}"
            workshop.mkdir()
            try:
                yield workshop
            finally:
                shutil.rmtree(workshop, ignore_errors=True)


def _hold(folder: Path) -> bool:
    """Whether the folder is there. It then stays for as long as this process lives."""
    try:
        _held[folder] = (folder / _IN_USE).open("rb")
    except OSError:
        return False
    with contextlib.suppress(OSError):
        fcntl.flock(_held[folder], fcntl.LOCK_SH)
    return (folder / _IN_USE).exists()


def _remove_unused(newest: Path, workshop: Path) -> None:
    for marker in set(newest.parent.glob(f"[!.]*/{_IN_USE}")) - {newest / _IN_USE}:
        with contextlib.suppress(OSError), marker.open("r+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            marker.parent.rename(workshop / marker.parent.name)
