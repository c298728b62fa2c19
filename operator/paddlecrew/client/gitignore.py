"""What git would leave out of a folder. It needs no repository, and no git but to learn what a repository tracks."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from .errors import InvalidError

# Stands after a path, followed by d for a folder or f for a file.
_END = "\x01"

# Each with the path from its own folder to the one that is being read. The last is the nearest.
_Rules = list[tuple[str, GitIgnoreSpec]]


class Ignores(NamedTuple):
    """For the entries of one folder. The name of a folder ends in a slash."""

    # None below an ignored folder, where no rule can bring a file back.
    rules: _Rules | None
    # What git tracks, and the folders on the way there. These paths and `prefix` start where the walk did.
    tracked: set[str]
    prefix: str

    def leaves_out(self, name: str) -> bool:
        return self.prefix + name not in self.tracked and (self.rules is None or _is_ignored(self.rules, name))

    def inside(self, folder: Path, name: str) -> "Ignores":
        rules = None
        if self.rules is not None and not _is_ignored(self.rules, name):
            rules = [(path + name, spec) for path, spec in self.rules] + _rules_in(folder / ".gitignore", "")
        return Ignores(rules, self.tracked, self.prefix + name)


def ignores_in(folder: Path) -> Ignores:
    files = _ask_git(folder, "ls-files", "-z", "--recurse-submodules").split("\0")
    folders = {file[: at + 1] for file in files for at, letter in enumerate(file) if letter == "/"}
    return Ignores(_inherited_rules(folder) + _rules_in(folder / ".gitignore", ""), {*files, *folders}, "")


def _ask_git(folder: Path, *words: str) -> str:
    try:
        return os.fsdecode(subprocess.run(["git", *words], cwd=folder, capture_output=True).stdout).removesuffix("\n")
    except OSError:
        return ""


def _is_ignored(rules: _Rules, name: str) -> bool:
    end = f"/{_END}f" if name and not name.endswith("/") else f"{_END}d"
    verdicts = (spec.check_file(path + name + end).include for path, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _inherited_rules(folder: Path) -> _Rules:
    """Those of the repository around it, but for any that leave out the whole folder that was asked for."""
    line = [folder, *folder.parents]
    top = next((each for each in line if (each / ".git").exists()), None)
    if not top:
        return []
    files = [(top, name) for name in _private_ignore_files(top)]
    files += [(each, ".gitignore") for each in reversed(line[1 : line.index(top) + 1])]
    rules: _Rules = []
    for home, name in files:
        rules += _rules_in(home / name, "".join(f"{part}/" for part in folder.relative_to(home).parts))
    if folder == top or not _is_ignored(rules, ""):
        return rules
    return [
        (path, GitIgnoreSpec([each for each in spec.patterns if not each.match_file(f"{path}{_END}d")]))
        for path, spec in rules
    ]


def _private_ignore_files(top: Path) -> list[str]:
    """The user's and the clone's. Git knows where they are, also for a worktree."""
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [
        _ask_git(top, "config", "--path", "core.excludesFile") or f"{settings}/git/ignore",
        _ask_git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude",
    ]


def _exact(line: str) -> str:
    """pathspec lets a pattern match all below what it names. Git does not, which matters for those with a !."""
    line = line if line.endswith("\\ ") else line.rstrip(" ")
    sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    if line.startswith("#") or not (name := pattern.removesuffix("/")):
        return ""
    name = ("" if "/" in name else "**/") + name
    return f"{sign}{name}{'/*' * name.endswith('/**')}/{_END}{'d' if pattern.endswith('/') else '?'}"


def _rules_in(file: Path, path: str) -> _Rules:
    if not file.is_file():
        return []
    try:
        lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
        return [(path, GitIgnoreSpec.from_lines(map(_exact, lines)))]
    except ValueError as error:
        raise InvalidError(f"{file}: {error}") from None
