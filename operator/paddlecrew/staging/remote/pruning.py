"""Removes from a copy of a folder what its original still has. No link is followed, on either side."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Callable, Dict

from .scanning import BLOCK
from .tree import OPEN_FLAGS, Tree, is_within, read_up_to
from .writing import remove_all

_Listing = Callable[[str], Dict[str, "os.DirEntry[str]"]]


def prune(tree: Tree, copy: str, originals: Sequence[str]) -> list[str] | None:
    """What is left, or None if the folder is gone. A folder that no original has stands for all in it."""
    top = tree.place(copy)
    if os.path.islink(top) or not os.path.isdir(top):
        return []
    # A file must never be taken for its own original.
    apart = [at for at in map(tree.place, originals) if not (is_within(at, top) or is_within(top, at))]
    twins = [at for at in apart if os.path.isdir(at) and not os.path.islink(at)]
    left = _prune(tree, top, twins)
    if left:
        return sorted(left)
    os.rmdir(top)
    return None


def _prune(tree: Tree, place: str, twins: list[str]) -> list[str]:
    """`twins` are the same folder in each original that has it."""
    listing: _Listing = lru_cache(maxsize=None)(_entries)
    left = []
    for name, entry in _entries(place).items():
        tree.pulse(0)
        if not entry.is_dir(follow_symlinks=False):
            if entry.is_file(follow_symlinks=False) and _has_twin(tree, entry, twins, listing):
                os.unlink(entry.path)
            else:
                left.append(name)
        elif name == "__pycache__":
            remove_all(tree, [entry.path])
        else:
            namesakes = (listing(twin).get(name) for twin in twins)
            inner = [each.path for each in namesakes if each and each.is_dir(follow_symlinks=False)]
            inside = _prune(tree, entry.path, inner)
            left += [f"{name}/{each}" for each in inside] if inner else [f"{name}/"]
            if inner and not inside:
                os.rmdir(entry.path)
    return left


def _entries(place: str) -> dict[str, os.DirEntry[str]]:
    with os.scandir(place) as found:
        return {entry.name: entry for entry in found}


def _has_twin(tree: Tree, file: os.DirEntry[str], twins: list[str], listing: _Listing) -> bool:
    for at, twin in enumerate(twins):
        other = listing(twin).get(file.name)
        if other and other.is_file(follow_symlinks=False) and _are_equal(tree, file, other):
            twins.insert(0, twins.pop(at))  # The next file most likely comes from the same one.
            return True
    return False


def _are_equal(tree: Tree, one: os.DirEntry[str], other: os.DirEntry[str]) -> bool:
    size = one.stat().st_size
    if size != other.stat().st_size:
        return False
    fds: list[int] = []
    try:
        fds.extend(os.open(entry.path, os.O_RDONLY | OPEN_FLAGS) for entry in (one, other))
        for start in range(0, size, BLOCK):
            ours, theirs = (read_up_to(fd, min(BLOCK, size - start)) for fd in fds)
            if ours != theirs:
                return False
            tree.pulse(0)
        return True
    finally:
        for fd in fds:
            os.close(fd)
