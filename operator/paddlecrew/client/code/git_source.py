"""Code that is named by a git URL. It is fetched on this machine, so the user's own credentials never leave it."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from paddlecrew.client.errors import InvalidError
from paddlecrew.protocol.redaction import hide

_URL = re.compile(r"(https?|ssh|git|file)://|[-\w.]+@[-\w.]+:")


def is_git_url(code: object) -> bool:
    return isinstance(code, str) and bool(_URL.match(code)) and not os.path.exists(code)


@contextmanager
def checked_out(url: str, revision: str | None) -> Iterator[tuple[Path, str]]:
    """The folder, and the commit that it holds."""
    with TemporaryDirectory() as folder:

        def git(*words: str) -> str:
            done = subprocess.run(["git", "-C", folder, *words], capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise InvalidError(hide(f"cannot fetch {revision or 'HEAD'} of {url}: {done.stderr.strip()}"))
            return done.stdout.strip()

        git("init", "--quiet")
        git("remote", "add", "--", "origin", url)
        # A server gives a single commit only for a name or a whole hash.
        if revision and re.fullmatch(r"[0-9a-f]{7,39}", revision):
            git("fetch", "--quiet", "--tags", "origin")
            name = git("for-each-ref", "--format=%(refname)", f"refs/remotes/origin/{revision}") or revision
            commit = git("rev-parse", "--verify", f"{name}^{{commit}}")
        else:
            git("fetch", "--quiet", "--depth=1", "--", "origin", revision or "HEAD")
            commit = git("rev-parse", "FETCH_HEAD^{commit}")
        git("checkout", "--quiet", commit)
        git("submodule", "--quiet", "update", "--init", "--recursive")
        yield Path(folder), commit
