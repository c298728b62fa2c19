"""Finds the newest step that every rank can have: from its own memory, from a peer's, or from the volume."""

from __future__ import annotations

import os
from functools import partial
from typing import NamedTuple

from .background import on_all
from .errors import StateError
from .frameworks import Framework
from .slots import Slots
from .snapshot import CHUNK_BYTES, FIRST_BYTE, Key, Pieces, Snapshot, write_all
from .volume import Checkpoints


class Found(NamedTuple):
    pieces: Pieces
    # Such as "its own memory".
    source: str
    in_slot: Snapshot | None


def newest(framework: Framework, slots: Slots, checkpoints: Checkpoints) -> Found | None:
    """Every rank calls it, and all get the same step."""
    rank = framework.rank
    mine = {each.header.key: each for each in slots.found() if each.header.of_ranks or each.header.rank == rank}
    lendable = [key for key, each in mine.items() if each.header.of_ranks]
    stored = on_all(framework, lambda: [] if rank else checkpoints.keys())
    offers = framework.gather((list(mine), lendable, stored))
    damaged: list[str] = []
    for key in sorted({key for held, _, stored in offers for key in (*held, *stored)}, reverse=True):
        lender = next((index for index, (_, keys, _) in enumerate(offers) if key in keys), None)
        own = mine.get(key)
        found = own and _in_memory(own, rank, "its own memory")
        if all(key in held for held, _, _ in offers):
            return found
        if lender is not None:
            borrowed = _pass_on(framework, slots, own, lender)
            return found or _in_memory(borrowed, rank, f"the memory of rank {lender}")
        if key in offers[0][2]:
            found = on_all(framework, partial(_on_volume, checkpoints, key, rank, found, damaged))
            if all(framework.gather(bool(found))):
                return found
    if paths := [path for paths in framework.gather(damaged) for path in paths]:
        raise StateError(f"{paths[0]} is damaged, and no state is whole; move {checkpoints.folder} away to start again")
    return None


def _in_memory(snapshot: Snapshot, rank: int, source: str) -> Found:
    header = snapshot.header
    return Found(
        Pieces(snapshot, header.of_ranks[rank % header.size] if header.of_ranks else snapshot), source, snapshot
    )


def _on_volume(checkpoints: Checkpoints, key: Key, rank: int, known: Found | None, damaged: list[str]) -> Found | None:
    try:
        pieces = None if known else checkpoints.read(key, rank)
    except ValueError as error:
        damaged.append(str(error))
        return None
    return Found(pieces, "the volume", None) if pieces else known


def _pass_on(framework: Framework, slots: Slots, own: Snapshot | None, lender: int) -> Snapshot:
    """A rank that has none gets a copy of the lender's file, a chunk at a time. The mark comes last."""
    lends = own if framework.rank == lender else None
    size = framework.broadcast(os.path.getsize(lends.path) if lends else 0, lender)
    slot = None if own else slots.take(size)
    with open(lends.path if lends else os.devnull, "rb") as file:
        parts = [(offset, CHUNK_BYTES) for offset in range(FIRST_BYTE, size, CHUNK_BYTES)]
        for offset, length in [*parts, (0, FIRST_BYTE)]:
            chunk = framework.broadcast(os.pread(file.fileno(), length, offset) if lends else b"", lender)
            if slot:
                write_all(slot.descriptor, chunk, offset)
    copy = Snapshot.open(slot.path) if slot else own
    assert copy
    return copy
