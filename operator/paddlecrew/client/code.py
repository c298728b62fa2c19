"""Which files of a folder are a job's code."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from .errors import InvalidError

MOST_FILES = 100_000
MOST_BYTES = 2 * 2**30
_NEVER = re.compile(r"\.git|__pycache__|\.envrc|\.env\..*|.*\.env", re.DOTALL)
# Stands after a path, followed by d for a folder or f for a file.
_END = "\x01"
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

# Each with the path from its own folder to the one that is being read. The last is the nearest.
_Rules = list[tuple[str, GitIgnoreSpec]]

_log = logging.getLogger("paddlecrew")


def code_files(folder: Path, gitignore: bool = True) -> list[str]:
    """Relative paths with forward slashes. Never .git, a virtual environment or a .env file."""
    if not folder.is_dir():
        raise InvalidError(f"{folder}: is not a folder")
    root = folder.resolve()
    files, size = [], 0
    for name, length in _walk(root, "", _inherited_rules(root) if gitignore else None, (root,)):
        files.append(name)
        size += length
        if len(files) > MOST_FILES or size > MOST_BYTES:
            raise InvalidError(
                f"{folder} holds over {MOST_FILES:,} files or {MOST_BYTES // 2**30} GiB, reached at {name}; "
                "keep data out of the code folder or in its .gitignore, and stage it with `paddlecrew data put`"
            )
    if not files:
        raise InvalidError(f"{folder}: holds no files to stage")
    return sorted(files)


def _walk(folder: Path, prefix: str, rules: _Rules | None, trail: tuple[Path, ...]) -> Iterator[tuple[str, int]]:
    if rules is not None:
        rules = rules + _rules_in(folder / ".gitignore", "")
    with os.scandir(folder) as found:
        entries = list(found)
    for entry in entries:
        is_folder = entry.is_dir()
        if _NEVER.fullmatch(entry.name) or (rules and _is_ignored(rules, entry.name + "/" * is_folder)):
            continue
        if is_folder and any(os.path.exists(os.path.join(entry, mark)) for mark in _ENVIRONMENT_MARKS):
            continue
        real = Path(os.path.realpath(entry)) if entry.is_symlink() else trail[-1] / entry.name
        if entry.is_symlink() and (real in trail or not real.is_relative_to(trail[0])):
            _log.warning("left out %s, a link to %s", prefix + entry.name, real)
        elif is_folder:
            inner = rules and [(f"{path}{entry.name}/", spec) for path, spec in rules]
            yield from _walk(real, f"{prefix}{entry.name}/", inner, (*trail, real))
        elif entry.is_file():
            yield prefix + entry.name, entry.stat().st_size


def _is_ignored(rules: _Rules, name: str) -> bool:
    end = f"/{_END}f" if name and not name.endswith("/") else f"{_END}d"
    verdicts = (spec.check_file(path + name + end).include for path, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _inherited_rules(folder: Path) -> _Rules:
    """Those of the repository around it, unless they leave out the whole folder that was asked for."""
    line = [folder, *folder.parents]
    top = next((each for each in line if (each / ".git").exists()), None)
    if not top:
        return []
    files = [(top, ".git/info/exclude")] + [(each, ".gitignore") for each in reversed(line[1 : line.index(top) + 1])]
    rules: _Rules = []
    for home, name in files:
        rules += _rules_in(home / name, "".join(f"{part}/" for part in folder.relative_to(home).parts))
    return [] if folder != top and _is_ignored(rules, "") else rules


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
