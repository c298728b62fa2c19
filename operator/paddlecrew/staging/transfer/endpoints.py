"""The two ends of a transfer, each of which runs staging.remote on its own tree, and the session between them."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Concatenate, TypeVar

from paddlecrew.errors import BrokenStreamError, NotFoundError, PaddlecrewError, UnreachableError
from paddlecrew.staging.remote.file_ops import Description, describe
from paddlecrew.staging.remote.scanning import FOLDER
from paddlecrew.staging.remote.tree import THE_VOLUME, Tree
from paddlecrew.staging.remote.wire import SILENCE_SECONDS, Stream, Wire

from .bootstrap import sources

T = TypeVar("T")

_TRIES = 6
# A connection that lasted this long has got work done, and was not merely silent.
_GOOD_SECONDS = SILENCE_SECONDS + 10


class Local:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.label = tree, tree.label

    def call(self, function: Callable[Concatenate[Tree, ...], Any], *arguments: Any) -> Any:
        return function(self.tree, *arguments)

    def series(self, function: Callable[Concatenate[Tree, ...], Iterable[Any]], *arguments: Any) -> Iterator[Any]:
        return iter(function(self.tree, *arguments))


class Remote:
    label = THE_VOLUME

    def __init__(self, stream: Stream) -> None:
        self.wire = Wire(stream)
        stream.write([sources()])

    def ask(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.wire.send([function.__name__, *arguments])
        self.wire.flush()

    def call(self, function: Callable[Concatenate[Tree, ...], Any], *arguments: Any) -> Any:
        self.ask(function, *arguments)
        return self.wire.receive()

    def series(self, function: Callable[Concatenate[Tree, ...], Iterable[Any]], *arguments: Any) -> Iterator[Any]:
        """The helper starts at once. Read the series to its end before asking for anything else."""
        self.ask(function, *arguments)
        return self.wire.receive_all()

    def meanwhile(self, items: Iterator[Any]) -> Iterator[Any]:
        """The same items, worked out ahead for as long as the helper has no answer, as while it starts."""
        ahead = []
        for item in items:
            ahead.append(item)
            if self.wire.has_news():
                break
        return chain(ahead, items)

    def existing(self, path: str, follow: bool = True) -> Description:
        found: Description | None = self.call(describe, path, follow)
        if not found:
            raise NotFoundError(f"{path} is not on the volume")
        return path, found[1], found[2], found[3]

    def has_folder(self, path: str) -> bool:
        found = self.call(describe, path, True)
        return bool(found) and found[1] == FOLDER


Endpoint = Local | Remote


def zip_ends(dest: Endpoint, of_source: Iterator[Any], of_dest: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Pairs two series. It works on the local item before it waits for the remote one, so both ends are busy."""
    if isinstance(dest, Remote):
        return zip(dest.meanwhile(of_source), of_dest, strict=True)
    return ((theirs, ours) for ours, theirs in zip(of_dest, of_source, strict=True))


class Session:
    """One connection to a helper at a time: made when it is first needed, and again when it breaks."""

    def __init__(self, connect: Callable[[int], Stream]) -> None:
        """`connect` is told how many times in a row the connection has broken."""
        self._connect = connect
        self._stream: Stream | None = None
        self._remote: Remote | None = None
        self._lock = threading.RLock()

    def run(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        """`work` must be safe to start over."""
        breaks = 0
        with self._lock:
            while True:
                # The helper ends a session that was idle for long, which is no fault.
                fresh, began = not self._remote, 0.0
                try:
                    if not self._remote:
                        self._stream = self._connect(breaks)
                        self._remote = Remote(self._stream)
                    began = time.monotonic()
                    return work(self._remote)
                except BrokenStreamError as error:
                    self.close()
                    worked = began and time.monotonic() - began > _GOOD_SECONDS
                    breaks = 1 if worked else breaks + fresh
                    if breaks == _TRIES:
                        advice = "Run this again to go on from where it stopped"
                        raise UnreachableError(
                            f"lost the helper pod {breaks} times in a row: {error}. {advice}"
                        ) from None
                except BaseException as error:
                    # After anything but a plain refusal, frames may still be on their way.
                    if streams_files or not isinstance(error, PaddlecrewError):
                        self.close()
                    raise

    def close(self) -> None:
        stream, self._stream, self._remote = self._stream, None, None
        if stream:
            stream.close()
