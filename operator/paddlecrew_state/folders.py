"""Where a state is kept, and whose it is."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from .errors import StateError

# paddlecrew sets both: the job's own folder for states, and the pod's folders for snapshots, as a search path.
ROOT, CACHES = "PADDLECREW_STATE_DIR", "PADDLECREW_STATE_CACHE"
_ABOUT = "state.json"


class Home(NamedTuple):
    folder: str
    owner: str


def choose_home(given: str | None, copy: str) -> Home:
    """Rank 0 calls it. `copy` sets a process apart from others that run the same command but have joined no group."""
    root = os.environ.get(ROOT)
    states = Path(root or "state").resolve()
    # Scripts in two folders may have one name, as those of `python -m` do.
    arguments = _digest([os.path.relpath(os.path.realpath(sys.argv[0]), states), *sys.argv[1:]])
    run = "-".join(os.environ.get(name, "") for name in ("PADDLECREW_JOB_UID", "PADDLECREW_ATTEMPT"))
    if given:
        folder = Path(given, copy).absolute()
    else:
        name = "-".join(filter(None, (Path(sys.argv[0]).stem.lstrip("-"), copy)))
        folder = _folder_for(states, name, arguments, run if root else None)
    folder.mkdir(parents=True, exist_ok=True)
    # A job's pods are its own. Elsewhere, whoever removes the folder wants to start again, whatever is in memory.
    owner = _about(folder).get("owner") or (_digest(str(folder)) if root else os.urandom(4).hex())
    _note(folder, {"owner": owner, "arguments": arguments, "run": run})
    return Home(str(folder), owner)


def copy_name() -> str:
    """The number that a launcher has given this process, if it has started several."""
    for rank, size in (("RANK_ID", "RANK_SIZE"), ("RANK", "WORLD_SIZE"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")):
        if os.environ.get(size, "1") != "1":
            return os.environ.get(rank, "")
    return ""


def claim(home: Home, cache: str) -> IO[bytes]:
    """Until the file is closed. A loader's workers, which may outlive a rank, inherit no lock of this kind."""
    os.makedirs(cache, 0o700, exist_ok=True)
    file = open(os.path.join(cache, "lock"), "wb")  # noqa: SIM115
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        file.close()
        raise StateError(f"another process keeps its state in {home.folder}; give each run a folder") from None
    return file


def mark_finished(folder: str) -> None:
    _note(Path(folder), {**_about(Path(folder)), "finished": True})


def cache_folders(home: Home, rank: int) -> list[str]:
    usual = [f"{place}/paddlecrew-state-{os.getuid()}" for place in ("/dev/shm", tempfile.gettempdir())]
    roots = os.environ[CACHES].split(os.pathsep) if CACHES in os.environ else usual
    return [os.path.join(root, f"{_digest(home.folder)}-{rank}") for root in roots if _is_private(root)]


def _is_private(folder: str) -> bool:
    """Another user could have made it first, and filled it with pickles."""
    with suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        return os.lstat(folder).st_uid == os.getuid()
    return False


def _folder_for(root: Path, name: str, arguments: str, run: str | None) -> Path:
    """Other arguments mean another training, such as another fold, unless a job has been cut short and changed."""
    known = {}
    with suppress(FileNotFoundError):
        known = {path: _about(path) for path in root.iterdir() if path.name.rpartition("-")[0] == name}
    same = [path for path, about in known.items() if about.get("arguments") == arguments]
    cut_short = [path for path, about in known.items() if run and about.get("run") != run and "finished" not in about]
    if same or len(cut_short) == 1:
        return (same or cut_short)[0]
    fresh = root / f"{name}-{arguments}"
    return root / f"{name}-{os.urandom(4).hex()}" if known.get(fresh) else fresh


def _about(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return dict(json.loads((folder / _ABOUT).read_bytes()))
    return {}


def _note(folder: Path, about: dict[str, Any]) -> None:
    draft = folder / f".{_ABOUT}.{os.urandom(4).hex()}"
    with open(draft, "w") as file:
        json.dump(about, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / _ABOUT)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]
