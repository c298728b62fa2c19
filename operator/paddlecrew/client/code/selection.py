"""Which files of a folder are a job's code."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from paddlecrew.client.errors import InvalidError
from paddlecrew.staging.remote.scanning import is_hidden

from .gitignore import Git, Repository, key_of
from .secret_files import has_secret_name, secret_in

MOST_FILES = 100_000
MOST_BYTES = 2 * 2**30
_NOT_WORTH_A_WORD = (".git", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_IGNORED, _ENVIRONMENTS, _LINKS = "what git ignores", "environments", "links to nothing that is staged"
_NAMES_SHOWN, _SECRETS_SHOWN = 5, 20

_log = logging.getLogger("paddlecrew")


class _Folder(NamedTuple):
    path: Path
    # All whose rules hold here. A clone's own add to those of the repository around it.
    repositories: tuple[Repository, ...]
    is_ignored: bool = False


def code_files(folder: Path, gitignore: bool = True) -> list[str]:
    """Relative paths with forward slashes. It logs what it leaves out."""
    if not folder.is_dir():
        raise InvalidError(f"{folder}: is not a folder")
    with TemporaryDirectory() as scratch:
        choice = _Selection(folder, Git(Path(scratch)) if gitignore else None)
    choice.tell()
    if not choice.files:
        raise InvalidError(f"{folder}: holds no files to stage")
    return sorted(choice.files)


class _Selection:
    def __init__(self, folder: Path, git: Git | None) -> None:
        self._given, self._root, self._git = folder, folder.resolve(), git
        self.files: list[str] = []
        self._size = 0
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._secrets: list[str] = []
        self._sizes: dict[Path, int] = {}
        self._links: dict[Path, Path] = {}
        self._children: dict[Path, list[Path]] = {self._root: []}
        # A whole level at a time, as each question to git costs a process.
        level = [_Folder(self._root, tuple(git.around(self._root)) if git else ())]
        while level:
            level = list(self._look_at(level))
        self._gather(self._root, "", (self._root,))

    def tell(self) -> None:
        kinds = [f"{kind} ({_listed(names, _NAMES_SHOWN)})" for kind, names in sorted(self._left_out.items())]
        if kinds:
            _log.warning("left out %s", "; ".join(kinds))
        if self._secrets:
            _log.warning(
                "left out %s, as every job on the claim could read a secret there. Give a job its secrets through a "
                "Kubernetes Secret, in spec.envFrom or a volume of its template; `paddlecrew data put` sends any file",
                _listed(self._secrets, _SECRETS_SHOWN),
            )

    def _look_at(self, level: list[_Folder]) -> Iterator[_Folder]:
        """Yields the next level."""
        found = [(folder, entry, folder.path / entry.name) for folder in level for entry in self._entries(folder.path)]
        questions: dict[Repository, list[Path]] = defaultdict(list)
        for folder, _, path in found:
            for repository in () if folder.is_ignored else folder.repositories:
                questions[repository].append(path)
        ignored = {path for repository, paths in questions.items() for path in repository.ignored(paths)}
        for folder, entry, path in found:
            is_ignored, is_folder = folder.is_ignored or path in ignored, entry.is_dir(follow_symlinks=False)
            if is_ignored and self._git and key_of(path) not in self._git.tracked:
                self._left_out[_IGNORED].append(self._name(path, is_folder))
            elif is_folder and any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS):
                self._left_out[_ENVIRONMENTS].append(self._name(path, is_folder))
            elif has_secret_name(path):
                self._secrets.append(self._name(path, is_folder))
            elif is_folder:
                self._children[folder.path].append(path)
                self._children[path] = []
                own = (self._git.at(path, path),) if self._git and os.path.lexists(path / ".git") else ()
                yield _Folder(path, folder.repositories + own, is_ignored)
            elif entry.is_symlink():
                self._children[folder.path].append(path)
                self._links[path] = Path(os.path.realpath(path))
            elif entry.is_file():
                self._take(path, entry.stat().st_size)

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        with os.scandir(folder) as found:
            entries = [entry for entry in found if entry.name not in _NOT_WORTH_A_WORD]
        # Such as a local run leaves. An upload is checked by its listing, which would not show them.
        entries = [entry for entry in entries if not is_hidden(folder.as_posix(), entry.name)]
        if self._git and any(entry.name == ".gitignore" for entry in entries):
            self._git.require(folder / ".gitignore")
        return entries

    def _take(self, path: Path, size: int) -> None:
        # Before it is read, so that a folder of data is refused at once.
        self._size += size
        self._check_limits(len(self._sizes) + 1, self._size, path)
        if secret := secret_in(path):
            self._secrets.append(f"{self._name(path)} ({secret})")
        else:
            self._sizes[path] = size
            self._children[path.parent].append(path)

    def _gather(self, folder: Path, prefix: str, trail: tuple[Path, ...]) -> None:
        """A link arrives as a copy, and so brings along only what is staged under its own name too."""
        for path in self._children[folder]:
            name, real = prefix + path.name, self._links.get(path, path)
            if real in self._sizes:
                self.files.append(name)
                if path in self._links or len(trail) > 1:
                    self._size += self._sizes[real]
                    self._check_limits(len(self.files), self._size, path)
            elif path not in self._links:
                self._gather(path, f"{name}/", trail)
            elif real in self._children and not any(at.is_relative_to(real) for at in (*trail, folder)):
                self._gather(real, f"{name}/", (*trail, folder))
            else:
                self._left_out[_LINKS].append(name)

    def _check_limits(self, count: int, size: int, path: Path) -> None:
        if count > MOST_FILES or size > MOST_BYTES:
            raise InvalidError(
                f"{self._given} holds over {MOST_FILES:,} files or {MOST_BYTES // 2**30} GiB, reached at "
                f"{self._name(path)}; keep data out of the code folder or in its .gitignore, and stage it with "
                "`paddlecrew data put`"
            )

    def _name(self, path: Path, is_folder: bool = False) -> str:
        return path.relative_to(self._root).as_posix() + "/" * is_folder


def _listed(names: list[str], most: int) -> str:
    first = sorted(names, key=lambda name: (name.rstrip("/").count("/"), name))[:most]
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(name if name.isprintable() else ascii(name) for name in first) + more
