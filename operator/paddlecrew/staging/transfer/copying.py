"""What the source and the destination of a put, a get, a cp or a snapshot mean."""

import contextlib
import itertools
import json
import os
from collections.abc import Sequence
from hashlib import sha256

from paddlecrew.errors import ConflictError, InvalidError, NotFoundError, PaddlecrewError
from paddlecrew.staging.remote import file_ops
from paddlecrew.staging.remote.file_ops import copy, describe
from paddlecrew.staging.remote.scanning import FILE, FOLDER, PROGRAM, UNFINISHED, digests, kind_of, scan
from paddlecrew.staging.remote.tree import join
from paddlecrew.staging.remote.writing import private_name

from .consistency import SourceVersion, gone_error, listings, routes_for_folder
from .endpoints import Endpoint, Remote
from .paths import clean, names_a_folder, route_for_file, routes_for_files
from .plan import Plan
from .stamp_cache import StampCache
from .sync import Progress, Summary, Transfer


class Upload:
    """Making one checks all that needs no helper."""

    def __init__(self, source: str, dest: str, delete: bool, follow_links: bool | None) -> None:
        self._source, self._dest, self._into = source, clean(dest), names_a_folder(dest)
        self._delete, self._follow_links = delete, follow_links
        self._sizes: dict[str, int] = {}
        self._is_folder = os.path.isdir(source)
        if not os.path.exists(source):
            raise NotFoundError(f"{source} does not exist")
        if not self._is_folder and not os.path.isfile(source):
            raise InvalidError(f"{source} is neither a file nor a folder")
        if delete and not self._is_folder:
            raise InvalidError("deleting what the source lacks needs a folder as the source")
        if delete and not self._dest:
            raise InvalidError("will not delete from the root of the volume; name a folder on it")

    def run(self, remote: Remote, volume: str, rehash: bool, progress: Progress | None) -> Summary:
        real, dest = os.path.realpath(self._source), self._dest
        if not self._is_folder and (self._into or remote.has_folder(dest)):
            dest = join(dest, os.path.basename(self._source))
        folder = self._source if self._is_folder else os.path.dirname(real)
        transfer = Transfer(remote, folder, True, progress, bool(self._follow_links))

        def make_plan() -> Plan:
            if self._is_folder:
                routes = transfer.routes_for_folder("", dest)
            else:
                routes = [route_for_file(os.path.basename(real), dest)]
            # First, so that the source is listed while the helper starts.
            plan = transfer.plan(routes, StampCache(volume, dest, real, forget=rehash), self._sizes)
            if not os.path.exists(real):
                raise gone_error([self._source])
            if self._is_folder:
                self._check_folder(remote)
                self._check_links(plan)
            return plan

        return transfer.mirror(make_plan, self._sizes, self._delete)

    def _check_links(self, plan: Plan) -> None:
        """What such a link leads to may be the data itself, or something private. Only the user knows."""
        outward = [path for path in plan.links if os.path.exists(os.path.join(self._source, path))]
        if outward and self._follow_links is None:
            others = f", as do {len(outward) - 1:,} more" if outward[1:] else ""
            raise InvalidError(
                f"the link {outward[0]} leads out of {self._source}{others}; `paddlecrew data put --follow-links` "
                "copies what links lead to, and --no-follow-links leaves them out"
            )

    def _check_folder(self, remote: Remote) -> None:
        found = remote.call(describe, self._dest, True)
        if found and found[1] != FOLDER:
            raise ConflictError(f"{self._dest} on the volume is not a folder, but {self._source} is")
        # It would be one slip from deleting the whole volume, if the link led to its root.
        if found and self._delete and remote.existing(self._dest, follow=False)[1] != FOLDER:
            raise InvalidError(f"{self._dest} is a link; to delete from a folder, name the folder itself")


def download(
    remote: Remote, volume: str, source: str, dest: str, rehash: bool, progress: Progress | None, sizes: dict[str, int]
) -> Summary:
    path, kind, _, _ = remote.existing(clean(source))
    if kind == FOLDER:
        if os.path.exists(dest) and not os.path.isdir(dest):
            raise ConflictError(f"{dest} is not a folder, but {source} on the volume is")
        transfer = Transfer(remote, dest, False, progress)
    elif kind in (FILE, PROGRAM):
        if os.path.basename(dest) in ("", ".", "..") or os.path.isdir(dest):
            dest = os.path.join(dest, path.rpartition("/")[2])
        # A rename would replace /dev/null or /dev/stdout.
        if (os.path.exists(dest) and not os.path.isfile(dest)) or os.path.abspath(dest).startswith("/dev/std"):
            raise ConflictError(f"{dest} is not a plain file; choose another place")
        transfer = Transfer(remote, os.path.dirname(dest) or ".", False, progress)
    else:
        raise InvalidError(f"{source} on the volume is neither a file nor a folder")

    def make_plan() -> Plan:
        if kind == FOLDER:
            routes = transfer.routes_for_folder(path, "")
        else:
            routes = [route_for_file(path, os.path.basename(dest))]
        plan = transfer.plan(routes, StampCache(volume, path, os.path.realpath(dest), forget=rehash), sizes)
        # What is not there is listed as empty.
        if not plan.files and not remote.call(describe, path, True):
            raise gone_error([path])
        return plan

    return transfer.mirror(make_plan, sizes)


def duplicate(remote: Remote, source: str, dest: str) -> dict[str, str]:
    """Within the volume. Returns why, for each path that was left out."""
    path, kind, _, _ = remote.existing(clean(source))
    target = clean(dest)
    if kind != FOLDER and (names_a_folder(dest) or remote.has_folder(target)):
        target = join(target, path.rpartition("/")[2])
    routes = routes_for_folder(remote, path, target) if kind == FOLDER else [route_for_file(path, target)]
    version, routed, skipped = SourceVersion(remote, remote, routes), {route.source for route in routes}, {}
    for route, rows in listings(remote, routes):
        version.note(route, rows)
        for name, inner_kind, *_ in rows:
            inner = join(route.source, name)
            if inner_kind not in (FILE, PROGRAM) and inner not in routed and not name.startswith(UNFINISHED):
                skipped[inner] = "is a special file, or a link that leads to nothing on the volume or in a circle"
    remote.call(copy, path, target)
    version.confirm()
    return skipped


def take_snapshot(transfer: Transfer, files: Sequence[str], parent: str) -> str:
    """A folder that is named for its content, appears whole, and is never written to again."""
    tree, volume = transfer.local.tree, transfer.dest
    try:
        executable = [kind_of(os.stat(tree.target(path)).st_mode) == PROGRAM for path in files]
        wanted = _digests(transfer.local, "", files)
    except OSError as error:
        raise tree.explain(error) from None
    name = sha256(json.dumps([files, executable, wanted]).encode()).hexdigest()[:12]
    for number in itertools.count(1):
        path = join(parent, name if number == 1 else f"{name}-{number}")
        if not volume.call(file_ops.describe, path, False) and _upload(transfer, files, wanted, path):
            break
        # A job may have changed its own code, or added to it.
        rows = [row for chunk in volume.series(file_ops.listing, path, True) for row in chunk]
        if {row[0] for row in rows if row[1] != FOLDER} == set(files) and _digests(volume, path, files) == wanted:
            break
    return path


def _digests(end: Endpoint, folder: str, files: Sequence[str]) -> list[str]:
    return list(end.series(digests, [join(folder, path) for path in files]))


def _upload(transfer: Transfer, files: Sequence[str], wanted: list[str], path: str) -> bool:
    """False if another client got there first."""
    volume, parent = transfer.dest, path.rpartition("/")[0]
    names = [row[0] for chunk in volume.series(scan, [(parent, None)], False) for row in chunk]
    volume.call(file_ops.sweep, [(join(parent, name), False) for name in names if name.startswith(UNFINISHED)])
    draft = join(parent, private_name())
    transfer.run(transfer.plan(routes_for_files(files, draft), StampCache()), {})
    try:
        if _digests(volume, draft, files) != wanted:
            raise PaddlecrewError(f"{transfer.local.label} changed while it was being read; run this again")
        volume.call(file_ops.rename, draft, path)
    except PaddlecrewError as error:
        with contextlib.suppress(PaddlecrewError):
            volume.call(file_ops.remove, [draft])
        if not isinstance(error, ConflictError):
            raise
        return False
    return True
