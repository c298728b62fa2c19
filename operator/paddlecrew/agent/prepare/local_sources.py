"""The wheels and projects that a list names by their path."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from paddlecrew.agent.environment.packages import CACHE

# In a project, a larger file is data or a checkpoint. Only its size counts, and it is not copied.
_LARGE = 16 << 20


def digest_of(source: Path) -> str:
    digest = hashlib.sha256()
    for path in _files(source) if source.is_dir() else [source]:
        size = path.stat().st_size
        digest.update(f"{os.path.relpath(path, source)!a} {size}".encode())
        if size < _LARGE or path.suffix == ".whl":
            with open(path, "rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
    return digest.hexdigest()


def copy_project(source: Path, parent: Path) -> Path:
    """pip builds in the project's folder, which other jobs may share, and where all that appears counts as a result."""
    source = source.resolve()
    copy = parent / source.name
    copy.mkdir(parents=True)
    for path in _files(source):
        place = copy / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copy if path.stat().st_size < _LARGE else os.symlink)(path, place)
    # A build may take its version from git, or from a file beside the project.
    for path in source.glob(".git"):
        (copy / path.name).symlink_to(path)
    for path in set(source.parent.iterdir()) - {source}:
        (parent / path.name).symlink_to(path)
    return copy


def _files(project: Path) -> Iterator[Path]:
    data = Path(os.environ["DATA_DIR"]).resolve()
    ours = {data / CACHE, data / "runs", Path(os.environ["OUTPUT_DIR"]).resolve()}
    for place, folders, names in os.walk(project):
        folders[:] = sorted(name for name in folders if _is_source(Path(place, name), ours))
        yield from (path for name in sorted(names) if name != ".git" and (path := Path(place, name)).is_file())


def _is_source(folder: Path, ours: set[Path]) -> bool:
    derived = folder.name in (".git", "__pycache__") or folder.suffix == ".egg-info"
    return not (derived or folder.resolve() in ours or (folder / "pyvenv.cfg").exists())
