"""Finds files whatever the case of their names, which data made on Windows or a Mac is careless of."""

import fnmatch
import functools
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from paddlecrew_trainer.errors import TrainerError


def matching(folder: Path, pattern: str) -> list[Path]:
    """As a shell's pattern, which leaves out hidden files, such as the companions in archives from a Mac."""
    found = [folder]
    for part in _folded(pattern).split("/"):
        found = [
            parent / name
            for parent in found
            for folded, names in _spellings(parent).items()
            if fnmatch.fnmatchcase(folded, part) and not folded.startswith(".")
            for name in names
        ]
    return sorted(found)


def find(folder: Path, name: str) -> Path:
    return find_all(folder, [name])[0]


def find_all(folder: Path, names: Iterable[str]) -> list[Path]:
    """The exact spelling wins, and stays where nothing is found. Each folder is listed once."""
    spellings = functools.cache(_spellings)

    def child(parent: Path, name: str) -> Path:
        found = spellings(parent).get(_folded(name), [name])
        if name not in found and len(found) > 1:
            raise TrainerError("BadData", f"{parent} has {' and '.join(sorted(found))} for {name}; rename one of them")
        return parent / (name if name in found else found[0])

    return [functools.reduce(child, Path(name).parts, folder) for name in names]


def _spellings(folder: Path) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    try:
        for name in os.listdir(folder):
            spellings.setdefault(_folded(name), []).append(name)
    except OSError:  # Whoever opens the path says what is wrong with it.
        return {}
    return spellings


def _folded(name: str) -> str:
    """A Mac also stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name.casefold())
