"""Which files of a folder are a job's code."""

import logging
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from .errors import InvalidError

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
# Stands after a path, followed by d for a folder or f for a file.
_END = "\x01"
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

# Each with the path from its own folder to the one that is being read. The last is the nearest.
_Rules = list[tuple[str, GitIgnoreSpec]]

_log = logging.getLogger("paddlecrew")


def code_files(folder: Path, gitignore: bool = True) -> list[str]:
    """Relative paths with forward slashes. Never .git, a virtual environment, a .env file or a kubeconfig."""
    if not folder.is_dir():
        raise InvalidError(f"{folder}: is not a folder")
    root = folder.resolve()
    places: dict[str, Path] = {}
    size = 0
    for name, real, length in _walk(root, "", _inherited_rules(root) if gitignore else None, (root,)):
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


def _walk(folder: Path, prefix: str, rules: _Rules | None, trail: tuple[Path, ...]) -> Iterator[tuple[str, Path, int]]:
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
    """The user's and the clone's. Git knows where they are, also for a worktree, but it may not be installed."""

    def ask(*words: str) -> str:
        try:
            return os.fsdecode(subprocess.run(["git", *words], cwd=top, capture_output=True).stdout).strip()
        except OSError:
            return ""

    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [
        ask("config", "--path", "core.excludesFile") or f"{settings}/git/ignore",
        ask("rev-parse", "--git-path", "info/exclude") or ".git/info/exclude",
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
