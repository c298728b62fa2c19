"""The text files in which pservers save a sparse table, and from which they load one.

A line holds the row's id and five counters. Then come its first weight and its other weights, each part followed by
the optimizer's state for it: none for SGD; for Adam both moments and the powers of both betas.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SHARDS = 16
"""A pserver takes whole shards of a table, and writes a file for each."""

_COUNTERS = 5
_BETAS = (0.9, 0.999)


def read_table(folder: Path, table: int, shape: tuple[int, ...], optimizer: str) -> NDArray[np.float32]:
    """Rows that were never used are zeros, as they are on the pservers."""
    first = 1 + _COUNTERS
    others = first + 1 + _fresh_state(1, optimizer).size
    weights = np.zeros(shape, np.float32)
    for file in (folder / f"{table:03d}").iterdir():
        if file.stat().st_size:
            lines = np.loadtxt(file, usecols=[0, first, *range(others, others + shape[1] - 1)], ndmin=2)
            weights[lines[:, 0].astype(np.int64)] = lines[:, 1:]
    return weights


def write_table(folder: Path, table: int, weights: NDArray[np.float32], optimizer: str) -> None:
    def part(width: int) -> list[str]:
        return ["%.9g"] * width + [f"{value:g}" for value in _fresh_state(width, optimizer)]

    line = " ".join(["%d", *["0"] * _COUNTERS, *part(1), *part(weights.shape[1] - 1)])
    (folder / f"{table:03d}").mkdir(parents=True)
    for shard in range(SHARDS):
        ids = np.arange(shard or SHARDS, len(weights), SHARDS)  # Row 0 is padding.
        np.savetxt(folder / f"{table:03d}/part-000-{shard:05d}", np.column_stack([ids, weights[ids]]), line)


def _fresh_state(width: int, optimizer: str) -> NDArray[np.float64]:
    return np.concatenate([np.zeros(2 * width), _BETAS]) if optimizer == "adam" else np.zeros(0)
