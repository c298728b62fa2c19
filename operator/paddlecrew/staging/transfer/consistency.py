"""Whether a copy is one version of its source. No file system can freeze a folder, so it is listed before and after."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, takewhile
from posixpath import dirname

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.job_files import CHECKPOINT, LOG, RANK_LOG
from paddlecrew.staging.remote.scanning import FILE, FOLDER, PROGRAM, UNFINISHED, Row, digest_of_start, folders, scan
from paddlecrew.staging.remote.tree import check_name, join

from .endpoints import Endpoint
from .paths import Route

FOLDERS_AT_ONCE = 2000


class ChangedError(PaddlecrewError):
    """The source has become another version."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path or '.'} changed while it was being copied, so the copy may mix two versions; "
            "run this again when nothing writes to it"
        )


def gone_error(paths: Sequence[str]) -> PaddlecrewError:
    """Copying again would not help, as what has arrived of the old version would stay among the new."""
    others = f", as did {len(paths) - 1:,} more" if paths[1:] else ""
    return PaddlecrewError(
        f"{paths[0]} went away while it was being copied{others}, so the copy is not one whole version; "
        "copy into an empty folder when nothing writes to the source"
    )


def routes_for_folder(end: Endpoint, source: str, dest: str) -> list[Route]:
    found = [folder for chunk in end.series(folders, source) for folder in chunk]
    for folder in found[1:]:
        for name in folder.split("/"):
            check_name(name)
    return [Route(join(source, folder), join(dest, folder)) for folder in found]


def by_folder(chunks: Iterator[list[Row]]) -> Iterator[list[Row]]:
    for first in chunks:
        yield [*first, *chain.from_iterable(takewhile(bool, chunks))] if first else []


def listings(end: Endpoint, routes: Sequence[Route]) -> Iterator[tuple[Route, list[Row]]]:
    for start in range(0, len(routes), FOLDERS_AT_ONCE):
        batch = routes[start : start + FOLDERS_AT_ONCE]
        chunks = end.series(scan, [(each.source, each.names and list(each.names)) for each in batch], True)
        yield from zip(batch, by_folder(chunks), strict=True)


class SourceVersion:
    """The source as it was listed before the copy. The first route is the outermost."""

    def __init__(self, source: Endpoint, dest: Endpoint, routes: Sequence[Route]) -> None:
        self._source, self._dest, self._routes = source, dest, routes
        # Only numbers, as a data set may have millions of files.
        self._marks: set[int] = set()
        self._saves: dict[str, set[int]] = {}
        self._routed, self._has_missed = {route.source for route in routes}, False

    def note(self, route: Route, rows: list[Row]) -> None:
        marks = self._saves.setdefault(save, set()) if (save := self.checkpoint_of(route.source)) else self._marks
        marks.update(_mark(route, row) for row in self._counted(route, rows))
        # One that came after the folders were found has no route, and so counts as any other change.
        inner = (join(route.source, row[0]) for row in rows if row[1] == FOLDER)
        self._has_missed |= any(self.checkpoint_of(path) == path and path not in self._routed for path in inner)

    def checkpoint_of(self, path: str) -> str:
        """The checkpoint that the path is in, if that lies inside the source."""
        found = CHECKPOINT.match(path)
        return found[0] if found and len(found[0]) > len(self._routes[0].source) else ""

    def has_outgrown(self, paths: Collection[str]) -> bool:
        """Whether they are all of checkpoints that later ones have replaced."""
        return all(
            save and any(later > save and dirname(later) == dirname(save) for later in self._saves)
            for save in set(map(self.checkpoint_of, paths))
        )

    def confirm(self) -> None:
        """Raises ChangedError unless the source still has the same names, and the copy has their content."""
        top = self._routes[0]
        routes = self._routes if top.names else routes_for_folder(self._source, top.source, top.dest)
        count, touched = 0, []
        for route, rows in listings(self._source, routes):
            save = self.checkpoint_of(route.source)
            if (marks := self._saves.get(save) if save else self._marks) is None:
                continue
            for row in self._counted(route, rows):
                count += not save
                if _mark(route, row) not in marks:
                    touched.append((route, row))
        for route, row in touched:
            if not self._has_arrived(route, row):
                raise ChangedError(join(route.source, row[0]))
        if self._has_missed or count != len(self._marks) or self._lasting(routes) != self._lasting(self._routes):
            raise ChangedError(top.source)

    def _counted(self, route: Route, rows: list[Row]) -> Iterator[Row]:
        for row in rows:
            if not (
                row[0].startswith(UNFINISHED) or (row[1] == FOLDER and self.checkpoint_of(join(route.source, row[0])))
            ):
                yield row

    def _lasting(self, routes: Sequence[Route]) -> set[str]:
        return {route.source for route in routes if not self.checkpoint_of(route.source)}

    def _has_arrived(self, route: Route, row: Row) -> bool:
        """The content decides, since a new mode or a new hard link also moves a file's times."""
        name, kind, size, _, _ = row
        dest_name = name if route.names is None else route.names[name]
        copies = list(chain.from_iterable(self._dest.series(scan, [(route.dest, [dest_name])], False)))
        if not copies or not {kind, copies[0][1]} <= {FILE, PROGRAM}:
            return False
        if RANK_LOG.search(join(route.source, name)):
            return True
        length = copies[0][2]
        if length != size and not (length < size and LOG.search(name.lower())):
            return False
        ours = self._source.call(digest_of_start, join(route.source, name), length)
        return bool(ours) and ours == self._dest.call(digest_of_start, join(route.dest, dest_name), length)


def _mark(route: Route, row: Row) -> int:
    name, kind, _, _, mark = row
    return hash((route.source, name, kind, mark))
