"""NFS and SMB answer a stat from a cache that is up to a minute old, and so may hide another node's write.

Opening a file makes them ask their server.
"""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Iterator
from itertools import islice
from typing import Tuple

from paddlecrew.errors import PaddlecrewError

from .tree import Tree, join

Found = Tuple[str, os.stat_result]

_MOUNTS = "/proc/self/mountinfo"
_CACHING = (b"nfs", b"nfs4", b"cifs", b"smb3")
# Each file costs a round trip.
_THREADS, _CHUNK = 16, 256


@functools.lru_cache(maxsize=None)
def caching_devices() -> frozenset[int]:
    try:
        with open(_MOUNTS, "rb") as mounts:
            numbers = [line.split()[2] for line in mounts if line.partition(b" - ")[2].split()[0] in _CACHING]
    except OSError:
        return frozenset()
    return frozenset(os.makedev(*map(int, each.split(b":"))) for each in numbers)


def uncached(tree: Tree, folder: str, found: Iterator[Found]) -> Iterator[Found]:
    devices = caching_devices()
    for each in found:
        if each[1].st_dev in devices:
            yield from _opened(tree, folder, [each, *islice(found, _CHUNK - 1)])
        else:
            yield each


def _opened(tree: Tree, folder: str, chunk: list[Found]) -> list[Found]:
    from concurrent.futures import ThreadPoolExecutor

    def look(cached: Found) -> Found:
        if not stat.S_ISREG(cached[1].st_mode):
            return cached
        try:
            fd, status = tree.open(join(folder, cached[0]))
        except (OSError, PaddlecrewError):
            return cached  # Whatever reads it next says why it cannot.
        os.close(fd)
        return cached[0], status

    tree.pulse(0)
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(look, chunk))
