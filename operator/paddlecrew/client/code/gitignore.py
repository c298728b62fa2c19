"""Asks git what it tracks and what it ignores."""

import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from paddlecrew.client.errors import InvalidError

# A repository's own config may name programs to run. Only these settings could make our two commands start one.
_HARMLESS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
# The others, which a hook that calls us has, would turn git to another repository.
_USERS_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_STAND_IN = "paddlecrew-code"

_log = logging.getLogger("paddlecrew")


class _GitError(InvalidError):
    pass


class Repository(NamedTuple):
    """One whose rules hold in `folder`. Git knows that folder as `prefix`, which is empty or ends in a slash."""

    git_dir: Path
    top: Path
    folder: Path
    prefix: str = ""

    def ignored(self, paths: Sequence[Path]) -> set[Path]:
        """Whether they are tracked plays no part."""
        start = len(os.path.join(self.folder, ""))
        names = {f"./{self.prefix}{str(path)[start:]}": path for path in paths}
        return {names[name] for name in self._ask("check-ignore", "--no-index", "--stdin", given=list(names))}

    def tracked(self) -> set[str]:
        """Those in the folder and the folders above them, each as `key_of` gives it."""
        found: set[str] = set()
        for name in self._ask("ls-files", "--full-name"):
            if name.startswith(self.prefix):
                name = name.removeprefix(self.prefix)
                while name and (key := key_of(os.path.join(self.folder, name))) not in found:
                    found.add(key)
                    name = name.rpartition("/")[0]
        return found

    def _ask(self, *words: str, given: Sequence[str] = ()) -> list[str]:
        own = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in _USERS_VARIABLES}
        # Git refuses a repository of another owner, as in a container, unless it is named.
        done = subprocess.run(
            ["git", *_HARMLESS, f"--git-dir={self.git_dir}", f"--work-tree={self.top}", *words, "-z"],
            cwd=self.top,
            env=own | _NO_FETCHING,
            input=b"".join(os.fsencode(name) + b"\0" for name in given),
            capture_output=True,
        )
        # check-ignore exits 1 when nothing is ignored.
        if done.returncode not in ((0, 1) if given else (0,)):
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise _GitError(f"git cannot read {self.top} ({said})")
        return os.fsdecode(done.stdout).split("\0")[:-1]


def key_of(path: Path | str) -> str:
    """On macOS, git and the disk may spell an accent differently."""
    return normalize("NFC", str(path))


class Git:
    """`scratch` is an empty folder. It serves as the repository of a folder that has none."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        (scratch / "HEAD").write_text("ref: refs/heads/main\n")
        for name in ("objects", "refs"):
            (scratch / name).mkdir()
        self._installed = bool(shutil.which("git"))
        self.tracked: set[str] = set()

    def around(self, folder: Path) -> list[Repository]:
        """The repositories whose rules hold in the folder that the user has named."""
        top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
        if not top:
            return [Repository(self._scratch, folder, folder)] if self._installed else []
        repository, parts = self.at(top, folder), folder.relative_to(top).parts
        whole = repository._replace(folder=top, prefix="")
        line = [top.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
        if not line or not (ignored := whole.ignored(line)):
            return [repository]
        # A rule that ignores the whole folder must not count, but the others do. So git is asked about a namesake.
        stand_in = min(ignored).with_name(_STAND_IN)
        outer = [] if whole.ignored([stand_in]) else [f"{stand_in.relative_to(top).as_posix()}/"]
        return [Repository(self._scratch, folder, folder), *(repository._replace(prefix=prefix) for prefix in outer)]

    def at(self, top: Path, folder: Path) -> Repository:
        """For a clone, a submodule or a worktree. It adds to `tracked`."""
        self.require(top / ".git")
        prefix = "".join(f"{part}/" for part in folder.relative_to(top).parts)
        repository = Repository(top / ".git", top, folder, prefix)
        try:
            self.tracked |= repository.tracked()
        except _GitError as error:
            _log.warning("%s, so only .gitignore files decide what is staged from it", error)
            return repository._replace(git_dir=self._scratch)
        return repository

    def require(self, because: Path) -> None:
        if not self._installed:
            raise InvalidError(f"{because}: only git can tell which files to leave out, but it is not installed")
