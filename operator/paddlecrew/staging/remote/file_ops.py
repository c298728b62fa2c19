"""What one end does by itself: stat, list, read, copy, rename, remove and prune."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator, Sequence
from typing import Tuple

from paddlecrew.errors import ConflictError, InvalidError

from .scanning import BLOCK, FILE, FOLDER, PROGRAM, digests, folders, followed, is_hidden, kind_of, scan, statuses
from .small_files import Small, SmallFileWriter
from .stamps import NO_STAMP
from .tree import OPEN_FLAGS, Tree, is_within, join, read_up_to
from .writing import DRAFT, discard, lock_folder, private_name, publish, remove_all, set_executable, try_lock, write_all

Description = Tuple[str, str, int, float]  # The path, kind, size and time of change.

_CHUNK = 1000
_ABANDONED_SECONDS = 7 * 24 * 3600


def describe(tree: Tree, path: str, follow: bool) -> Description | None:
    try:
        status = os.lstat(tree.target(path) if follow else tree.place(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return path, kind_of(status.st_mode), status.st_size, status.st_mtime


def listing(tree: Tree, top: str, recursive: bool, follow: bool = False) -> Iterator[list[Description]]:
    rows: list[Description] = []
    for folder in [each for chunk in folders(tree, top, follow) for each in chunk] if recursive else [""]:
        found = statuses(tree, join(top, folder))
        for name, status in followed(tree, join(top, folder), found) if follow else found:
            if not is_hidden(join(top, folder), name):
                rows.append((join(folder, name), kind_of(status.st_mode), status.st_size, status.st_mtime))
            if len(rows) == _CHUNK:
                yield rows
                rows = []
    yield rows


def read(tree: Tree, path: str, offset: int, limit: int | None) -> Iterator[bytes]:
    fd, status = tree.open(path)
    try:
        start = os.lseek(
            fd, min(offset, status.st_size) if offset >= 0 else max(status.st_size + offset, 0), os.SEEK_SET
        )
        end = status.st_size if limit is None else min(status.st_size, start + limit)
        for position in range(start, end, BLOCK):
            yield read_up_to(fd, min(BLOCK, end - position))
    finally:
        os.close(fd)


def read_each(tree: Tree, paths: Sequence[str]) -> Iterator[bytes | bool]:
    """False ends each file. One that cannot be read is empty."""
    for path in paths:
        with contextlib.suppress(OSError, InvalidError):
            yield from read(tree, path, 0, None)
        yield False


def make_folders(tree: Tree, paths: Sequence[str]) -> None:
    for path in paths:
        os.makedirs(tree.target(path), exist_ok=True)
        tree.pulse(0)


def set_modes(tree: Tree, files: Sequence[tuple[str, bool]]) -> None:
    for path, executable in files:
        set_executable(tree.target(path), executable)
        tree.pulse(0)


def remove(tree: Tree, paths: Sequence[str]) -> None:
    if not all(paths):
        raise InvalidError(f"will not remove the root of {tree.label}; name what is in it")
    remove_all(tree, [tree.place(path) for path in paths])


def sweep(tree: Tree, leftovers: Sequence[tuple[str, bool]]) -> None:
    """Removes what killed transfers have left, if it is known to be of no use, or is old."""
    for path, useless in leftovers:
        place = tree.place(path)
        with contextlib.suppress(OSError):
            status = os.lstat(place)
            old = time.time() - status.st_mtime > _ABANDONED_SECONDS
            if path.endswith(DRAFT) and (lock := lock_folder(place)) is not None:
                try:
                    remove_all(tree, [place])
                finally:
                    os.close(lock)
            elif stat.S_ISDIR(status.st_mode):
                remove_all(tree, [place] if old else [])
            elif useless or old:
                fd = os.open(place, os.O_RDWR | OPEN_FLAGS)
                try:
                    if try_lock(fd, place) is not False:
                        os.unlink(place)
                finally:
                    os.close(fd)


def rename(tree: Tree, source: str, dest: str) -> None:
    os.rename(tree.place(source), tree.place(dest))


_SMALL, _AT_ONCE = 256 << 10, 64


def copy(tree: Tree, source: str, dest: str) -> None:
    if not os.path.isdir(tree.target(source)):
        os.stat(tree.target(source))
        make_folders(tree, [dest.rpartition("/")[0]])
        _copy_file(tree, source, dest)
        return
    if is_within(tree.target(dest), tree.target(source)):
        raise ConflictError(f"cannot copy {source or '.'} into itself")
    inner = [each for chunk in folders(tree, source) for each in chunk]
    files = [
        (join(folder, name), size)
        for folder in inner
        for chunk in scan(tree, [(join(source, folder), None)], follow=True)
        for name, kind, size, _, _ in chunk
        if kind in (FILE, PROGRAM) and not is_hidden(folder, name)
    ]
    _copy_small(tree, [(join(source, path), join(dest, path)) for path, size in files if size < _SMALL])
    make_folders(tree, [join(dest, folder) for folder in inner])
    for path, size in files:
        if size >= _SMALL:
            _copy_file(tree, join(source, path), join(dest, path))


def _copy_small(tree: Tree, pairs: list[tuple[str, str]]) -> None:
    with SmallFileWriter(tree, [NO_STAMP]) as writers:
        for start in range(0, len(pairs), _AT_ONCE):
            writers.write([_read_small(tree, *pair) for pair in pairs[start : start + _AT_ONCE]])


def _read_small(tree: Tree, source: str, dest: str) -> Small:
    fd, status = tree.open(source)
    try:
        return 0, dest, read_up_to(fd, status.st_size), bool(status.st_mode & stat.S_IXUSR)
    finally:
        os.close(fd)


def _copy_file(tree: Tree, source: str, dest: str) -> None:
    place = tree.place(dest)
    if os.path.isdir(place) and not os.path.islink(place):
        raise ConflictError(f"{dest} is a folder, but {source} is a file")
    temporary = os.path.join(os.path.dirname(place), private_name())
    with contextlib.ExitStack() as stack:
        stack.callback(discard, temporary)
        reading, status = tree.open(source)
        stack.callback(os.close, reading)
        mode = 0o777 if status.st_mode & stat.S_IXUSR else 0o666
        writing = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL | OPEN_FLAGS, mode)
        stack.callback(os.close, writing)
        try_lock(writing, temporary)  # Against a sweep.
        while block := os.read(reading, BLOCK):
            write_all(writing, block)
            tree.pulse(0)
        os.fsync(writing)
        publish(temporary, place)


def prune(tree: Tree, copy: str, originals: Sequence[str]) -> list[str] | None:
    """Removes from a copy of a folder what its original still has. No link is followed, on either side.

    Returns what is left, or None if the folder is gone. A folder that no original has stands for all in it.
    """
    if not _is_folder(tree, copy):
        return []
    top = tree.place(copy)
    # A file must never be taken for its own original.
    apart = [at for at in originals if not (is_within(tree.place(at), top) or is_within(top, tree.place(at)))]
    if left := _prune(tree, copy, [at for at in apart if _is_folder(tree, at)]):
        return sorted(left)
    os.rmdir(top)
    return None


def _prune(tree: Tree, folder: str, twins: list[str]) -> list[str]:
    """`twins` are the same folder in each original that has it."""
    left = []
    for name in os.listdir(tree.place(folder)):
        tree.pulse(0)
        path, namesakes = join(folder, name), [join(twin, name) for twin in twins]
        if not _is_folder(tree, path):
            if any(_are_equal_files(tree, path, each) for each in namesakes):
                os.unlink(tree.place(path))
            else:
                left.append(name)
        elif name == "__pycache__":
            remove_all(tree, [tree.place(path)])
        else:
            inner = [each for each in namesakes if _is_folder(tree, each)]
            inside = _prune(tree, path, inner)
            left += [f"{name}/{each}" for each in inside] if inner else [f"{name}/"]
            if inner and not inside:
                os.rmdir(tree.place(path))
    return left


def _is_folder(tree: Tree, path: str) -> bool:
    found = describe(tree, path, follow=False)
    return found is not None and found[1] == FOLDER


def _are_equal_files(tree: Tree, one: str, other: str) -> bool:
    ours, theirs = describe(tree, one, follow=False), describe(tree, other, follow=False)
    if not ours or not theirs or not {ours[1], theirs[1]} <= {FILE, PROGRAM} or ours[2] != theirs[2]:
        return False
    digest, other_digest = digests(tree, [one, other])
    return digest == other_digest
