"""Remembers which files were found equal on both ends, by their two stamps. Losing it only costs reading them again."""

import contextlib
import os
import time
from array import array
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

_KEPT_SECONDS = 90 * 24 * 3600


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "paddlecrew", "staging")


class StampCache:
    """One for each local path and its counterpart on a volume, whichever way the files go.

    With no volume, nothing is stored.
    """

    def __init__(self, volume: str = "", *paths: str, forget: bool = False) -> None:
        self._file = cache_folder() / f"{_name(volume)}-{_name(*paths)}"
        self._lasting, self._trusted = bool(volume), bool(volume) and not forget
        self._known, self._confirmed = set(_load(self._file) if self._trusted else ()), array("q")

    def borrow(self, stamps: Iterable[tuple[int, int]]) -> None:
        """Looks in the volume's other caches, which know these files if they came with a folder above or below."""
        wanted = {_pair(*each) for each in stamps}
        for other in self._file.parent.glob(f"{self._file.name.partition('-')[0]}-*") if self._trusted else ():
            self._known.update(wanted.intersection(_load(other)))

    def knows_equal(self, stamp: int, other: int) -> bool:
        if stamp and other and (pair := _pair(stamp, other)) in self._known:
            self._confirmed.append(pair)
            return True
        return False

    def note_equal(self, stamp: int, other: int) -> None:
        if stamp and other:
            self._confirmed.append(_pair(stamp, other))

    def save(self, complete: bool) -> None:
        """After a complete comparison, a pair that did not come up never will."""
        if not self._lasting:
            return
        pairs = self._confirmed if complete else array("q", self._known.union(self._confirmed))
        temporary = self._file.with_suffix(f".{os.urandom(4).hex()}")
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self._file.exists():
                self._prune()
            if pairs or self._file.exists():
                temporary.write_bytes(pairs.tobytes())
                temporary.replace(self._file)

    def _prune(self) -> None:
        for each in self._file.parent.iterdir():
            if time.time() - each.stat().st_mtime > _KEPT_SECONDS:
                each.unlink()


def _name(*words: str) -> str:
    return sha256(os.fsencode("\0".join(words))).hexdigest()[:16]


def _load(file: Path) -> Iterable[int]:
    with contextlib.suppress(OSError, ValueError):
        return array("q", file.read_bytes())
    return ()


def _pair(stamp: int, other: int) -> int:
    return hash((stamp, other) if stamp < other else (other, stamp))
