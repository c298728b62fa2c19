"""A folder that is named for its content, appears whole, and is never written to again."""

import contextlib
import itertools
import json
import os
from collections.abc import Sequence
from hashlib import sha256

from paddlecrew.errors import ConflictError, PaddlecrewError
from paddlecrew.staging.remote import file_ops
from paddlecrew.staging.remote.scanning import FOLDER, PROGRAM, UNFINISHED, digests, kind_of, scan
from paddlecrew.staging.remote.tree import join
from paddlecrew.staging.remote.writing import private_name

from .endpoints import Endpoint
from .paths import routes_for_files
from .stamp_cache import StampCache
from .sync import Transfer


def take_snapshot(transfer: Transfer, files: Sequence[str], parent: str) -> str:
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
