"""The text files in which pservers save a sparse table, and from which they load one.

A line holds the row's id, five counters and its weights. The embeddings' tables come first, and with Adam those of
their moments follow, as `RemoteEmbedding` lays them out.

In format 1 the pservers ran Adam themselves. There the first weight, and then the others, are each followed by both
their moments and by the powers of both betas for their next step.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.store import MANIFEST, Checkpoint
from paddlecrew_trainer.checksums import file_names
from paddlecrew_trainer.errors import TrainerError

FORMAT = 2
"""That of a checkpoint with tables. A trainer of format 1 would take a row's weights for its moments, in silence."""
TABLES = "tables"
SHARDS = 16
"""A pserver takes whole shards of a table, and writes a file for each."""

_SHARD_FILES = "part-" + "[0-9]" * 3 + "-" + "[0-9]" * 5
_COUNTERS = 5
_FIRST_WEIGHT = 1 + _COUNTERS
_FORMAT_1_BETAS = np.array([0.9, 0.999])
_FORMAT_1_FIRST_PART = 5

Lines = NDArray[np.float64]


def table_number(checkpoint: Checkpoint, embedding: int, embeddings: int) -> int:
    """Paddle numbers tables in the order of their names, which in format 1 puts embedding 10 before 2."""
    return sorted(range(embeddings), key=str).index(embedding) if checkpoint.format == 1 else embedding


def is_loadable(checkpoint: Checkpoint) -> bool:
    """Whether pservers can take its tables as they lie. They skip in silence one whose folder has any other file."""
    names = (f"{TABLES}/{name}" for name in file_names(checkpoint.folder / TABLES))
    return checkpoint.format == FORMAT and all(name in checkpoint.files for name in names)


def read_table(folder: Path, table: int, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Rows that were never used are zeros, as they are on the pservers."""
    others = _FIRST_WEIGHT + (_FORMAT_1_FIRST_PART if _has_inline_moments(folder, table, shape[1]) else 1)
    weights = np.zeros(shape, np.float32)
    for file in filled_shards(folder, table):
        lines = np.loadtxt(file, usecols=[0, _FIRST_WEIGHT, *range(others, others + shape[1] - 1)], ndmin=2)
        weights[lines[:, 0].astype(np.int64)] = lines[:, 1:]
    return weights


def write_table(folder: Path, table: int, weights: NDArray[np.float32]) -> None:
    for shard, file in enumerate(_new_shards(folder, table)):
        ids = np.arange(shard or SHARDS, len(weights), SHARDS)  # Row 0 is padding.
        _write_shard(file, np.column_stack([ids, weights[ids]]))


def convert_tables(checkpoint: Checkpoint, widths: Sequence[int], folder: Path) -> None:
    """Writes a checkpoint's tables in the present format, a shard at a time. Rows that were never used stay absent."""
    saved, is_adam = checkpoint.folder / TABLES, checkpoint.run["--optimizer"] == "adam"
    for table, width in enumerate(widths):
        number = table_number(checkpoint, table, len(widths))
        weights = _new_shards(folder, table)
        moments = _new_shards(folder, len(widths) + table) if is_adam else []
        is_inline = _has_inline_moments(saved, number, width)
        for file in filled_shards(saved, number):
            shard = int(file.name.rpartition("-")[2])
            if is_inline:
                lines = np.loadtxt(file, ndmin=2)
                for files, rows in zip((weights, moments), _split_moments(lines, width), strict=True):
                    _write_shard(files[shard], np.column_stack([lines[:, 0], rows]))
            else:
                shutil.copyfile(file, weights[shard])
                if is_adam:
                    shutil.copyfile(saved / f"{len(widths) + table:03d}" / file.name, moments[shard])


def filled_shards(folder: Path, table: int) -> list[Path]:
    files = [file for file in (folder / f"{table:03d}").iterdir() if file.match(_SHARD_FILES)]
    if len(files) > SHARDS:
        advice = f"remove those that its {MANIFEST} does not list"
        raise TrainerError("BadCheckpoint", f"{files[0].parent} also has shards of another checkpoint; {advice}")
    return [file for file in files if file.stat().st_size]


def _has_inline_moments(folder: Path, table: int, width: int) -> bool:
    for file in filled_shards(folder, table)[:1]:
        with file.open() as stream:
            return len(stream.readline().split()) > _FIRST_WEIGHT + width
    return False


def _split_moments(lines: Lines, width: int) -> tuple[Lines, Lines]:
    """The weights of format 1's lines, and their rows in the table of moments."""
    first, others = np.hsplit(lines[:, _FIRST_WEIGHT:], [_FORMAT_1_FIRST_PART])
    weights, *other_moments = np.hsplit(others[:, :-2], 3)
    # After n steps the power is beta ** (n + 1), and the moving average of 1 is 1 - beta ** n.
    first_ones, ones = (1 - part[:, -2:] / _FORMAT_1_BETAS for part in (first, others))
    # A row now has one count of steps, and its first weight was one ahead. Its unbiased moments stay the same.
    # After one update the others have had no step, so the count is 0 and can carry no moments. Counting that step would
    # shorten the next of all the others by a quarter.
    first_moments = first[:, 1:3] * np.divide(ones, first_ones, out=np.zeros_like(ones), where=first_ones > 0)
    moments = [np.column_stack([ones[:, n], first_moments[:, n], other_moments[n]]) for n in range(2)]
    return np.column_stack([first[:, 0], weights]), np.column_stack([np.zeros(len(lines)), *moments])


def _new_shards(folder: Path, table: int) -> list[Path]:
    """The pservers load a table only if every shard has a file."""
    (folder / f"{table:03d}").mkdir(parents=True)
    files = [folder / f"{table:03d}/part-000-{shard:05d}" for shard in range(SHARDS)]
    for file in files:
        file.touch()
    return files


def _write_shard(file: Path, rows: Lines) -> None:
    """Each row begins with its id."""
    np.savetxt(file, rows, " ".join(["%d", *["0"] * _COUNTERS, *["%.9g"] * (rows.shape[1] - 1)]))
