"""Finds the output folders of jobs on a volume, among data sets that are far too large to walk."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from paddlecrew.errors import PaddlecrewError

from .job_files import DEFAULT_OUTPUT, FIRST_LOGS, HISTORY, JOB_FILE, LOG_NAME, OWNERS, RUNS
from .tree import Tree, join, read_up_to

# Both count the names that were read since the last find: in one folder, and in all the trees under the top together.
_MISSES_IN_FOLDER, _MISSES = 200, 20_000
_LARGEST_JOB_FILE = 2**23


class OutputFolder(NamedTuple):
    path: str
    # Empty if there is no such file, or it is plainly someone else's.
    job_file: str
    owners: list[str]
    # The path of the metrics of the lowest rank that has any.
    history: str
    modified: float


def find_outputs(tree: Tree, top: str) -> Iterator[OutputFolder | str]:
    """The output folders in `top`, and as plain paths the folders in it that were not searched to their end."""
    if own := output_at(tree, top):
        yield own
    trees = []
    with os.scandir(tree.target(top)) as entries:
        for entry in entries:
            tree.pulse(0)
            path = join(top, entry.name)
            if path == RUNS and os.path.isdir(entry.path):
                trees.append(path)
            elif _may_hold_runs(entry):
                if found := output_at(tree, path):
                    yield found
                else:
                    trees.append(path)
    for path in sorted(trees):
        try:
            # Whatever else is in it, no default folder may be missed.
            yield from find_outputs(tree, path) if path == RUNS else _search(tree, path, _MISSES // len(trees))
        except (OSError, PaddlecrewError):
            yield path


def _search(tree: Tree, top: str, allowance: int) -> Iterator[OutputFolder | str]:
    """Breadth first. A folder with many names and no find among them is data, and nothing in it is entered."""
    queue, left, is_whole = deque([top]), allowance, True
    while queue and left > 0:
        folder, misses = queue.popleft(), 0
        inner: list[str] = []
        try:
            with os.scandir(tree.target(folder)) as entries:
                for entry in entries:
                    tree.pulse(0)
                    path = join(folder, entry.name)
                    is_folder = _may_hold_runs(entry)
                    if is_folder and (found := output_at(tree, path)):
                        left, misses = allowance, 0
                        yield found
                        continue
                    left, misses = left - 1, misses + 1
                    if misses > _MISSES_IN_FOLDER or left < 0:
                        is_whole, inner = False, []
                        break
                    inner += [path] if is_folder else []
        except (OSError, PaddlecrewError):
            is_whole = False
        queue.extend(sorted(inner))
    if queue or not is_whole:
        yield top


def _may_hold_runs(entry: os.DirEntry[str]) -> bool:
    """A link would give a run twice."""
    return entry.is_dir(follow_symlinks=False) and not entry.name.startswith(".") and entry.name != "lost+found"


def output_at(tree: Tree, path: str) -> OutputFolder | None:
    with suppress(OSError, PaddlecrewError):
        place, job_file = tree.target(path), _job_file(tree, path)
        logs = [each for each in (os.path.join(place, "logs", name) for name in FIRST_LOGS) if os.path.isdir(each)]
        # A job that failed before any rank ran has no logs. A user's job file has no completionTime.
        if logs or '"completionTime"' in job_file or DEFAULT_OUTPUT.search(path):
            written = [place, *(os.path.join(each, LOG_NAME) for each in logs)]
            modified = max(os.path.getmtime(each) for each in written if each == place or os.path.exists(each))
            return OutputFolder(path, job_file, _names(tree, join(path, OWNERS)), _history(tree, path), modified)
    return None


def _job_file(tree: Tree, folder: str) -> str:
    with suppress(OSError, PaddlecrewError):
        fd, status = tree.open(join(folder, JOB_FILE))
        try:
            content = read_up_to(fd, min(status.st_size, _LARGEST_JOB_FILE))
        finally:
            os.close(fd)
        return content.decode(errors="replace") if b'"TrainingJob"' in content else ""
    return ""


def _history(tree: Tree, folder: str) -> str:
    logs = join(folder, "logs")
    ranks = sorted(int(found[1]) for name in _names(tree, logs) if (found := re.fullmatch(r"trainer-([0-9]+)", name)))
    paths = (f"{logs}/trainer-{rank}/{HISTORY}" for rank in ranks)
    return next((path for path in paths if os.path.isfile(os.path.join(tree.root, path))), "")


def _names(tree: Tree, folder: str) -> list[str]:
    with suppress(OSError, PaddlecrewError):
        return os.listdir(tree.target(folder))
    return []
