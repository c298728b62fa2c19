"""A cache of files made from the user's data: built when missing or stale, and whole or not at all.

Each process that reads a folder holds a lease in its `.readers`. An old folder is given up by removing `.readers`,
which any file system refuses while a lease is in it, and after which none can be taken. That takes no lock.
"""

import atexit
import contextlib
import fcntl
import hashlib
import json
import logging
import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

from paddlecrew_trainer.checksums import read_inventory, read_object, remove_emptied, take_inventory, unchanged_files
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.atomic_write import sync, sync_tree
from paddlecrew_trainer.storage.build_lock import build_lock
from paddlecrew_trainer.storage.lease import Lease, is_abandoned, is_locked, lease_files

Build = Callable[[Path], object]

_IN_USE, _READERS, _INVENTORY = ".in-use", ".readers", ".inventory.json"
_locks: list[IO[bytes]] = []

log = logging.getLogger(__name__)


def cached_folder(
    cache: Path, name: str, sources: Iterable[Path], settings: Mapping[str, object], build: Build
) -> Path:
    """A folder under `cache` that `build` has filled. The first source tells one data set from another.

    Each state of the sources has its own folder, so a job that is running keeps the one it began with.
    """
    sources = list(sources)
    family = cache / f"{name}-{_digest([os.path.abspath(sources[0]), settings])}"
    fingerprint = _fingerprint(sources, settings)

    def hold_any() -> Path | None:
        return next(filter(_hold, sorted(family.glob(f"{fingerprint}*"))), None)

    while not (folder := hold_any()):
        with build_lock(family / "folder") as scratch:
            if scratch is None:
                continue
            if folder := hold_any():
                return folder
            # No name is used twice, since a folder that was given up may still be there.
            folder = family / f"{fingerprint}-{secrets.token_hex(4)}"
            log.info("building %s", folder)
            (temp := scratch / "new").mkdir()
            build(temp)
            _check_unchanged(sources, settings, fingerprint)
            (temp / _IN_USE).touch()
            (temp / _INVENTORY).write_text(json.dumps(take_inventory(temp)))
            (temp / _READERS).mkdir()
            with contextlib.suppress(OSError):  # Other users read it too. Some volumes have no modes.
                (temp / _READERS).chmod(0o777)
            sync_tree(temp)
            temp.rename(folder)
            if _hold(folder):
                for other in set(family.iterdir()) - {folder}:
                    _remove_if_unused(other)
                return folder
    return folder


def cached_file(target: Path, sources: Iterable[Path], settings: Mapping[str, object], build: Build) -> Path:
    """`target`, as `build` writes it. If the user has made or edited that file, it is left as it is."""
    sources = list(sources)
    stamp, fingerprint = target.with_name(f".{target.name}.source"), _fingerprint(sources, settings)

    def is_wanted() -> bool:
        if not os.path.lexists(target):
            return True
        if target.is_symlink() or not target.is_file():
            return False
        # The stamp has the fingerprint for each content that we have given the file.
        return bool((read_object(stamp) or {}).get(content_digest(target), fingerprint) != fingerprint)

    while is_wanted():
        with build_lock(target) as scratch:
            if scratch is None or not is_wanted():
                continue
            log.info("building %s", target)
            build(temp := scratch / target.name)
            _check_unchanged(sources, settings, fingerprint)
            if is_wanted():  # A build can take long enough for the user to bring a file.
                # The stamp goes first and still knows the old content, so a crash between the renames does no harm.
                old = {content_digest(target): ""} if target.exists() else {}
                (scratch / stamp.name).write_text(json.dumps(old | {content_digest(temp): fingerprint}))
                for path in (stamp, target):
                    sync(scratch / path.name)
                    (scratch / path.name).rename(path)
            break
    return target


def content_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**18):
            digest.update(block)
    return digest.hexdigest()[:16]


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


def _hold(folder: Path) -> bool:
    """Whether the folder can be read. It then stays for as long as this process lives."""
    try:
        stream = (folder / _IN_USE).open("rb")
    except (FileNotFoundError, NotADirectoryError):
        return False
    _locks.append(stream)
    with contextlib.suppress(OSError):  # All that protects a reader who may not write here.
        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    with contextlib.suppress(OSError):
        atexit.register(Lease(folder / _READERS, is_awaited=False).close)
        return True
    # A folder with no inventory is never given up. Files go before their inventory does, so they are looked for last.
    return ((folder / _READERS).is_dir() or not (folder / _INVENTORY).exists()) and (folder / _IN_USE).exists()


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(OSError):
        inventory = read_inventory(folder / _INVENTORY)
        if not inventory or folder.is_symlink() or is_locked(folder / _IN_USE, fcntl.LOCK_EX):
            return
        for file in filter(is_abandoned, lease_files(folder / _READERS)):
            file.unlink()
        with contextlib.suppress(FileNotFoundError):
            (folder / _READERS).rmdir()
        names = [*unchanged_files(folder, inventory), _INVENTORY]
        for name in names:
            (folder / name).unlink()
        remove_emptied(folder, names)
