"""Carries a plan out, in either direction."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, TypeVar

from paddlecrew.errors import ConflictError
from paddlecrew.staging.remote import file_ops
from paddlecrew.staging.remote.receiving import receive
from paddlecrew.staging.remote.scanning import FOLDER, digests
from paddlecrew.staging.remote.sending import LARGE, VANISHED, send
from paddlecrew.staging.remote.tree import Tree

from .consistency import ChangedError, gone_error, routes_for_folder
from .endpoints import Endpoint, Local, Remote, zip_ends
from .paths import Route
from .plan import File, Plan
from .stamp_cache import StampCache

# The stage, then how many of its bytes are done, and how many it has.
Progress = Callable[[str, int, int], None]
T = TypeVar("T")

_BATCH = 25_000
# So few are read sooner than other caches are.
_FEW = 100
_ROUNDS = 3
# A source that has been seen to change must then rest this long, as its writer may be between two files.
_REST_SECONDS = 1.0


class Summary(NamedTuple):
    """`files` and `size` are of all that the source has. `skipped` says why, for each path that was left out."""

    files: int
    size: int
    sent_files: int
    sent_bytes: int
    deleted: int
    skipped: dict[str, str]
    # The files and folders that only the destination has.
    kept: int


class Transfer:
    def __init__(
        self, remote: Remote, folder: str, upward: bool, progress: Progress | None, follow_links: bool = False
    ) -> None:
        self._remote, self._progress = remote, progress
        self._stage, self._done, self._total = "", 0, 0
        self.local = Local(Tree(folder, folder, self._pulse, confined=not follow_links))
        self.source: Endpoint = self.local if upward else remote
        self.dest: Endpoint = remote if upward else self.local

    def routes_for_folder(self, source: str, dest: str) -> list[Route]:
        self._begin("Listing", [])
        return routes_for_folder(self.source, source, dest)

    def plan(self, routes: Sequence[Route], stamp_cache: StampCache, expected: Iterable[str] = ()) -> Plan:
        with self._explaining():
            return Plan(self.source, self.dest, routes, stamp_cache, expected)

    def mirror(self, make_plan: Callable[[], Plan], sizes: dict[str, int], delete: bool = False) -> Summary:
        """Copies one version of the source, or fails. `sizes` gathers what had to be sent, over all tries."""
        deleted = 0
        for number in count(1):
            plan = make_plan()
            if plan.gone:
                self._forget(plan, sizes)
            deleted += len(plan.namesakes) + len(plan.in_the_way)
            complete = False
            try:
                self.run(plan, sizes, delete)
                complete = True
                time.sleep(_REST_SECONDS if number > 1 else 0)
                # If both ends were equal to begin with, nothing can be mixed, and a large set is spared a listing.
                if sizes or plan.extra or plan.new_folders or plan.skipped or not plan.files:
                    with self._explaining():
                        plan.version.confirm()
                break
            except ChangedError:
                if number == _ROUNDS:
                    raise
            finally:
                plan.stamp_cache.save(complete)
        self._on_dest(file_ops.sweep, plan.leftovers)
        self._on_dest(file_ops.remove, plan.extra if delete else [])
        deleted, kept = (deleted + len(plan.extra), 0) if delete else (0, len(plan.extra))
        return Summary(plan.files, plan.size, len(sizes), sum(sizes.values()), deleted, plan.skipped, kept)

    def run(self, plan: Plan, sizes: dict[str, int], delete: bool = False) -> None:
        """Copies every file of the plan, or fails."""
        if plan.in_the_way and not delete:
            path, why = next(iter(plan.in_the_way.items()))
            raise ConflictError(f"{path} in {self.dest.label} {why}; remove it, or choose another place")
        with self._explaining():
            changed = plan.changed + self._differing(plan.doubtful, plan.stamp_cache)
            sizes.update((file.source, file.size) for file in changed)
            self._on_dest(file_ops.remove, [*plan.in_the_way, *plan.namesakes] if delete else [])
            missed = self._copy(sorted(changed, key=lambda file: file.size >= LARGE), plan.stamp_cache)
            self._on_dest(file_ops.make_folders, [plan.top, *plan.new_folders])
        if gone := [path for path, why in missed.items() if why == VANISHED and not plan.version.checkpoint_of(path)]:
            raise gone_error(gone)
        if missed:
            raise ChangedError(next(iter(missed)))

    def _forget(self, plan: Plan, sizes: dict[str, int]) -> None:
        """Takes back what earlier tries have copied of checkpoints that have given way since. It may be a part."""
        if not plan.version.has_outgrown(plan.gone):
            raise gone_error(sorted(plan.gone))
        self._on_dest(file_ops.remove, [plan.dest_of(path) for path in plan.gone])
        for folder in {plan.dest_of(plan.version.checkpoint_of(path)) for path in plan.gone}:
            if {row[1] for rows in self.dest.series(file_ops.listing, folder, True) for row in rows} <= {FOLDER}:
                self._on_dest(file_ops.remove, [folder])
        for path in plan.gone:
            del sizes[path]
        plan.extra = [path for path in plan.extra if self.dest.call(file_ops.describe, path, False)]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.local.tree.explain(error) from None

    def _differing(self, files: list[File], stamp_cache: StampCache) -> list[File]:
        if len(files) > _FEW or sum(file.size for file in files) > LARGE:
            stamp_cache.borrow((file.stamp, file.dest_stamp) for file in files)
            files = [
                file for file in files if not (file.same_mode and stamp_cache.knows_equal(file.stamp, file.dest_stamp))
            ]
        self._begin("Comparing", files)
        differing, modes = [], []
        for batch in _batches(files):
            ours = self.source.series(digests, [file.source for file in batch])
            theirs = self.dest.series(digests, [file.dest for file in batch])
            for file, (digest, other) in zip(batch, zip_ends(self.dest, ours, theirs), strict=True):
                if digest != other or not digest:
                    differing.append(file)
                elif file.same_mode:
                    stamp_cache.note_equal(file.stamp, file.dest_stamp)
                else:
                    modes.append((file.dest, file.executable))
        self._on_dest(file_ops.set_modes, modes)
        return differing

    def _copy(self, files: list[File], stamp_cache: StampCache) -> dict[str, str]:
        self._begin("Copying", files)
        missed: dict[str, str] = {}
        wire = self._remote.wire
        for batch in _batches(files):
            sources, dests = [file.source for file in batch], [(file.dest, file.executable) for file in batch]
            new = [index for index, file in enumerate(batch) if file.unasked]
            if self.source is self.local:
                self._remote.ask(receive, dests)
                send(self.local.tree, wire, sources, new)
                stamps, reasons = wire.receive()
            else:
                self._remote.ask(send, sources, new)
                stamps, reasons = receive(self.local.tree, wire, dests)
            missed |= {sources[index]: why for index, why in reasons}
            # If the source has changed since it was listed, its old stamp never comes up again.
            for file, stamp in zip(batch, stamps, strict=True):
                stamp_cache.note_equal(file.stamp, stamp)
        return missed

    def _on_dest(self, chore: Callable[[Tree, Sequence[Any]], None], items: Sequence[Any]) -> None:
        for batch in _batches(items):
            self.dest.call(chore, batch)

    def _begin(self, stage: str, files: Sequence[File]) -> None:
        self._stage, self._done, self._total = stage, 0, sum(file.size for file in files)
        if self._progress:
            self._progress(stage, 0, self._total)

    def _pulse(self, size: int) -> None:
        self._remote.wire.beat()
        if size and self._progress:
            self._done += size
            self._progress(self._stage, min(self._done, self._total), self._total)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
