"""The text files in which pservers save a sparse table, and from which they load one.

A line holds the row's id, five counters and its weights. In a stored checkpoint of pservers that ran Adam themselves,
the first weight and the others are each followed by both their moments and the powers of both betas.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SHARDS = 16
"""A pserver takes whole shards of a table, and writes a file for each."""

_COUNTERS = 5
_FIRST_WEIGHT = 1 + _COUNTERS


def has_inline_moments(folder: Path, table: int, width: int) -> bool:
    for file in filled_shards(folder, table)[:1]:
        with file.open() as stream:
            return len(stream.readline().split()) > _FIRST_WEIGHT + width
    return False


def read_table(folder: Path, table: int, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Rows that were never used are zeros, as they are on the pservers."""
    others = _FIRST_WEIGHT + (5 if has_inline_moments(folder, table, shape[1]) else 1)
    weights = np.zeros(shape, np.float32)
    for file in filled_shards(folder, table):
        lines = np.loadtxt(file, usecols=[0, _FIRST_WEIGHT, *range(others, others + shape[1] - 1)], ndmin=2)
        weights[lines[:, 0].astype(np.int64)] = lines[:, 1:]
    return weights


def write_table(folder: Path, table: int, weights: NDArray[np.float32]) -> None:
    line = " ".join(["%d", *["0"] * _COUNTERS, *["%.9g"] * weights.shape[1]])
    (folder / f"{table:03d}").mkdir(parents=True)
    for shard in range(SHARDS):
        ids = np.arange(shard or SHARDS, len(weights), SHARDS)  # Row 0 is padding.
        np.savetxt(folder / f"{table:03d}/part-000-{shard:05d}", np.column_stack([ids, weights[ids]]), line)


def filled_shards(folder: Path, table: int) -> list[Path]:
    return [file for file in (folder / f"{table:03d}").iterdir() if file.stat().st_size]
