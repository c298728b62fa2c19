"""The two ends of a transfer. Each runs the functions of staging.remote on its own tree."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Concatenate

from paddlecrew.errors import NotFoundError
from paddlecrew.staging.remote.file_ops import Description, describe
from paddlecrew.staging.remote.scanning import FOLDER
from paddlecrew.staging.remote.tree import THE_VOLUME, Tree
from paddlecrew.staging.remote.wire import Stream, Wire

from .bootstrap import sources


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
