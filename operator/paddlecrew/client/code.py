"""Which files of a folder are a job's code."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .errors import InvalidError
from .gitignore import Ignores, ignores_in

MOST_FILES = 100_000
MOST_BYTES = 2 * 2**30
_NEVER = re.compile(
    r"\.git|__pycache__|\.envrc|\.env[-._].*|.*\.env|\.(ssh|gnupg|aws|kube|netrc|pypirc|git-credentials)", re.DOTALL
)
# A kubeconfig may have any name, and everyone in the namespace can read the volume.
_KUBECONFIG_SUFFIXES = ("", ".yaml", ".yml", ".json", ".conf", ".config", ".kubeconfig", ".txt")
_KUBECONFIG_MARKS = [
    re.compile(rb'\b%s"?:' % key) for key in (b"clusters", b"users", b"(client-key-data|token|password|client-secret)")
]
_KUBECONFIG_BYTES = 2**18
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

_log = logging.getLogger("paddlecrew")


def code_files(folder: Path, gitignore: bool = True) -> list[str]:
    """Relative paths with forward slashes. Never .git, a virtual environment, a .env file or a kubeconfig."""
    if not folder.is_dir():
        raise InvalidError(f"{folder}: is not a folder")
    root = folder.resolve()
    places: dict[str, Path] = {}
    size = 0
    for name, real, length in _walk(root, "", ignores_in(root) if gitignore else None, (root,)):
        places[name] = real
        size += length
        if len(places) > MOST_FILES or size > MOST_BYTES:
            raise InvalidError(
                f"{folder} holds over {MOST_FILES:,} files or {MOST_BYTES // 2**30} GiB, reached at {name}; "
                "keep data out of the code folder or in its .gitignore, and stage it with `paddlecrew data put`"
            )
    # A link arrives as a copy, and must not bring along what was left out under its own name.
    staged = {real for name, real in places.items() if real == root / name}
    if linked := sorted(name for name, real in places.items() if real not in staged):
        more = f" and {len(linked) - 1} more" if linked[1:] else ""
        _log.warning("left out %s%s, as links lead there to files that are not staged", linked[0], more)
    if not staged:
        raise InvalidError(f"{folder}: holds no files to stage")
    return sorted(places.keys() - linked)


def _walk(
    folder: Path, prefix: str, ignores: Ignores | None, trail: tuple[Path, ...]
) -> Iterator[tuple[str, Path, int]]:
    with os.scandir(folder) as found:
        entries = list(found)
    for entry in entries:
        is_folder = entry.is_dir()
        if _NEVER.fullmatch(entry.name) or (ignores and ignores.leaves_out(entry.name + "/" * is_folder)):
            continue
        if is_folder and any(os.path.exists(os.path.join(entry, mark)) for mark in _ENVIRONMENT_MARKS):
            continue
        real = Path(os.path.realpath(entry)) if entry.is_symlink() else trail[-1] / entry.name
        if entry.is_symlink() and (real in trail or not real.is_relative_to(trail[0])):
            _log.warning("left out %s, a link to %s", prefix + entry.name, real)
        elif is_folder:
            inner = ignores and ignores.inside(real, f"{entry.name}/")
            yield from _walk(real, f"{prefix}{entry.name}/", inner, (*trail, real))
        elif entry.is_file() and _is_kubeconfig(real):
            _log.warning("left out %s, a kubeconfig with credentials", prefix + entry.name)
        elif entry.is_file():
            yield prefix + entry.name, real, entry.stat().st_size


def _is_kubeconfig(file: Path) -> bool:
    if file.suffix not in _KUBECONFIG_SUFFIXES:
        return False
    with file.open("rb") as stream:
        start = stream.read(_KUBECONFIG_BYTES)
    return b"current-context" in start and all(mark.search(start) for mark in _KUBECONFIG_MARKS)
