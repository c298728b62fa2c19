"""Compares the listings of both ends, and says what a transfer has to do. It changes nothing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from unicodedata import normalize

from paddlecrew.staging.remote.scanning import FILE, FOLDER, LINK, OTHER, PROGRAM, UNFINISHED, Row, scan
from paddlecrew.staging.remote.sending import LARGE
from paddlecrew.staging.remote.tree import check_name, join
from paddlecrew.staging.remote.writing import RESUMABLE, partial_name

from .consistency import FOLDERS_AT_ONCE, SourceVersion, by_folder
from .endpoints import Endpoint, zip_ends
from .paths import Route
from .stamp_cache import StampCache

# Beside a larger file a round trip is nothing, and another transfer may have sent much of it since the listing.
_LARGEST_UNASKED = 64 << 20
_NOUNS = {FILE: "a file", PROGRAM: "a file", FOLDER: "a folder", LINK: "a link", OTHER: "a special file"}


class File(NamedTuple):
    source: str
    dest: str
    size: int
    executable: bool
    stamp: int
    dest_stamp: int = 0
    same_mode: bool = False
    # It is large, and the destination has no version of it and no part.
    unasked: bool = False


class Plan:
    def __init__(
        self,
        source: Endpoint,
        dest: Endpoint,
        routes: Sequence[Route],
        stamp_cache: StampCache,
        expected: Iterable[str],
    ) -> None:
        """The first route is the outermost. `expected` are files that the source had at an earlier try."""
        self.version, self.gone = SourceVersion(source, dest, routes), set(expected)
        self._top_source, self.top = routes[0].source, routes[0].dest
        self.files = self.size = 0
        self.changed: list[File] = []
        self.doubtful: list[File] = []  # Of the same size on both ends, so only their content can tell.
        self.new_folders: list[str] = []
        self.extra: list[str] = []
        self.namesakes: list[str] = []  # Extra too, but on an SMB share they are the very files that the source has.
        self.leftovers: list[tuple[str, bool]] = []
        self.in_the_way: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self.links: list[str] = []  # Those of the skipped that are broken, or lead out of the source.
        self.stamp_cache, self._label = stamp_cache, source.label
        self._routed = {route.source for route in routes}
        self._absent: set[str] = set()
        for start in range(0, len(routes), FOLDERS_AT_ONCE):
            batch = routes[start : start + FOLDERS_AT_ONCE]
            ours = source.series(scan, [(each.source, each.names and list(each.names)) for each in batch], True)
            theirs = dest.series(scan, [(each.dest, each.names and list(each.names.values())) for each in batch], False)
            for route, listings in zip(batch, zip_ends(dest, by_folder(ours), by_folder(theirs)), strict=True):
                self._compare(route, *listings)

    def dest_of(self, source: str) -> str:
        return join(self.top, source.removeprefix(self._top_source).lstrip("/"))

    def _compare(self, route: Route, rows: list[Row], dest_rows: list[Row]) -> None:
        self.version.note(route, rows)
        self.gone.difference_update([join(route.source, row[0]) for row in rows] if self.gone else ())
        # What a link in the folder's place leads to is not the folder's.
        there: dict[str, Row] = {} if route.dest in self._absent else {row[0]: row for row in dest_rows}
        for name, kind, size, stamp, _ in rows:
            dest_name = name if route.names is None else route.names[name]
            _, dest_kind, dest_size, dest_stamp, _ = there.pop(dest_name, ("", "", 0, 0, 0))
            if kind in (FILE, PROGRAM) and not name.startswith(UNFINISHED):
                self.files += 1
                self.size += size
                if kind == dest_kind and self.stamp_cache.knows_equal(stamp, dest_stamp):
                    continue
                source, dest = join(route.source, check_name(name)), join(route.dest, dest_name)
                # A listing by names does not show parts.
                is_new = not dest_kind and route.names is None
                unasked = is_new and LARGE <= size <= _LARGEST_UNASKED and partial_name(name) not in there
                file = File(source, dest, size, kind == PROGRAM, stamp, dest_stamp, kind == dest_kind, unasked)
                (self.doubtful if dest_kind in (FILE, PROGRAM) and size == dest_size else self.changed).append(file)
                if dest_kind == FOLDER:
                    self.in_the_way[dest] = "is a folder, where the source has a file"
            elif not name.startswith(UNFINISHED):
                self._compare_other(join(route.source, check_name(name)), join(route.dest, dest_name), kind, dest_kind)
        self._note_extra(route, rows, list(there))

    def _compare_other(self, source: str, dest: str, kind: str, dest_kind: str) -> None:
        if kind == LINK:
            self.links.append(source)
            self.skipped[source] = f"is a link that is broken, or leads out of {self._label}"
        elif kind != FOLDER:
            self.skipped[source] = "is neither a file nor a folder"
        elif source not in self._routed:
            self.skipped[source] = "is a link that may lead in a circle, or a folder that appeared meanwhile"
        elif dest_kind != FOLDER:
            self.new_folders.append(dest)
            self._absent.add(dest)
            if dest_kind:
                self.in_the_way[dest] = f"is {_NOUNS[dest_kind]}, where the source has a folder"

    def _note_extra(self, route: Route, rows: list[Row], names: list[str]) -> None:
        unfinished = [name for name in names if name.startswith(UNFINISHED)]
        ours = {partial_name(row[0]) for row in rows} if unfinished else set()
        # Another transfer may yet resume one that is not ours.
        self.leftovers += [
            (join(route.dest, name), name in ours or not name.endswith(RESUMABLE)) for name in unfinished
        ]
        extra = [name for name in names if not name.startswith(UNFINISHED)]
        wanted = {_folded(row[0]) for row in rows} if extra else set()
        for name in extra:
            (self.namesakes if _folded(name) in wanted else self.extra).append(join(route.dest, check_name(name)))


def _folded(name: str) -> str:
    return normalize("NFD", name).casefold()
