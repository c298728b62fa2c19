"""What a tree holds. Both ends answer these at the same time, and the client compares the answers."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Tuple

from paddlecrew.errors import PaddlecrewError

from .job_files import TRANSIENT
from .network_mounts import Found, uncached
from .stamps import NO_STAMP, mark_of, settled_before, stamp_of
from .tree import OutsideError, Tree, is_within, join

FILE, PROGRAM, FOLDER, LINK, OTHER = "f", "x", "d", "l", "o"
# What is being written has a name that starts so.
UNFINISHED = ".paddlecrew-part-"
BLOCK = 1 << 20
_CHUNK = 1000
# At the root of most block volumes, and closed to all but root.
_LOST = "lost+found"

Row = Tuple[str, str, int, int, int]  # The name, kind, size, stamp and mark.


def kind_of(mode: int) -> str:
    if stat.S_ISREG(mode):
        return PROGRAM if mode & stat.S_IXUSR else FILE
    return FOLDER if stat.S_ISDIR(mode) else LINK if stat.S_ISLNK(mode) else OTHER


def is_hidden(folder: str, name: str) -> bool:
    return name.startswith(UNFINISHED) or _is_passed_over(folder, name)


def _is_passed_over(folder: str, name: str) -> bool:
    if name.startswith(".") or ".paddlecrew" in folder:  # A search would slow the listing of a large set.
        return bool(TRANSIENT.search(join(folder, name)))
    return name == _LOST and not folder


def folders(tree: Tree, top: str, follow: bool = True) -> Iterator[list[str]]:
    """`top` and the folders in it, relative to it, parents first, in chunks."""
    # Each with the real folders in which links were followed on the way to it.
    found: list[tuple[str, tuple[str, ...]]] = [("", ())]
    nested: set[str] = set()
    for folder, trail in found:
        path = join(top, folder)
        place = tree.target(path)
        tree.pulse(0)
        for entry in _entries(place):
            if entry.is_dir(follow_symlinks=False):
                if not is_hidden(path, entry.name):
                    found.append((join(folder, entry.name), trail))
            # A link within a linked folder is followed once, or folders that link to each other would multiply.
            elif not follow or not entry.is_symlink() or (trail and entry.path in nested):
                continue
            elif _is_linked_folder(tree, join(path, entry.name), (*trail, place)):
                found.append((join(folder, entry.name), (*trail, place)))
                nested.update([entry.path] if trail else [])
    for start in range(0, len(found), _CHUNK):
        yield [folder for folder, _ in found[start : start + _CHUNK]]


def scan(tree: Tree, wanted: Sequence[tuple[str, Sequence[str] | None]], follow: bool) -> Iterator[list[Row]]:
    """For each folder, the rows of the given names or else of all, in chunks, and then an empty chunk."""
    for folder, names in wanted:
        rows: list[Row] = []
        settled = settled_before()
        found = statuses(tree, folder, names)
        for name, status in uncached(tree, folder, followed(tree, folder, found) if follow else found):
            stamp = stamp_of(status) if status.st_ctime_ns < settled else NO_STAMP
            mark = (stamp or mark_of(status)) if stat.S_ISREG(status.st_mode) else 0
            rows.append((name, kind_of(status.st_mode), status.st_size, stamp, mark))
            if len(rows) == _CHUNK:
                yield rows
                rows = []
                tree.pulse(0)
        if rows:
            yield rows
        yield []
        tree.pulse(0)


def digests(tree: Tree, paths: Iterable[str]) -> Iterator[str]:
    return (digest_of_start(tree, path, sys.maxsize) for path in paths)


def digest_of_start(tree: Tree, path: str, length: int) -> str:
    """The SHA-256 of the file's first bytes, or "" if it is gone."""
    try:
        fd, _ = tree.open(path)
    except FileNotFoundError:
        return ""
    digest = hashlib.sha256()
    try:
        while block := os.read(fd, min(BLOCK, length)):
            digest.update(block)
            length -= len(block)
            tree.pulse(len(block))
    finally:
        os.close(fd)
    return digest.hexdigest()


def statuses(tree: Tree, folder: str, names: Sequence[str] | None = None) -> Iterator[Found]:
    """Leaves out what goes away meanwhile. A folder that is not there is empty."""
    try:
        place = tree.target(folder)
    except OutsideError:
        return
    for name in (entry.name for entry in _entries(place)) if names is None else names:
        try:
            status = os.lstat(place + os.sep + name if names is None else tree.place(join(folder, name)))
        except (FileNotFoundError, NotADirectoryError):
            continue
        if not _is_passed_over(folder, name):
            yield name, status


def _entries(place: str) -> Iterator[os.DirEntry[str]]:
    try:
        entries = os.scandir(place)
    except (FileNotFoundError, NotADirectoryError):
        return
    with entries:
        yield from entries


def followed(tree: Tree, folder: str, entries: Iterator[Found]) -> Iterator[Found]:
    for name, status in entries:
        yield name, (_behind(tree, join(folder, name)) or status) if stat.S_ISLNK(status.st_mode) else status


def _behind(tree: Tree, link: str) -> os.stat_result | None:
    try:
        return os.stat(tree.target(link))
    except (OSError, PaddlecrewError):
        return None


def _is_linked_folder(tree: Tree, link: str, trail: tuple[str, ...]) -> bool:
    """Not if it leads back to where the walk has come from."""
    status = _behind(tree, link)
    return bool(status and stat.S_ISDIR(status.st_mode)) and not any(is_within(at, tree.target(link)) for at in trail)
