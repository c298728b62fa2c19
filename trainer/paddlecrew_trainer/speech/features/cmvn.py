"""The sums from which each feature's mean and variance follow, over a manifest."""

import functools
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from paddlecrew_trainer.data.process_pool import ProcessPool, usable_cores
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.reporting.progress_bar import ProgressBar
from paddlecrew_trainer.speech.features.cmvn_files import Sums
from paddlecrew_trainer.speech.features.featurizer import Features, Featurizer
from paddlecrew_trainer.speech.features.settings import FeatureSettings
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Entry, all_good, attempt
from paddlecrew_trainer.speech.manifest.reader import count_entries, read_manifest
from paddlecrew_trainer.training.cpu_tuning import tune_process

LEAST_TASKS, MOST_IN_A_TASK = 128, 64
ROWS_AT_ONCE = 512

log = logging.getLogger(__name__)
_featurizer = functools.cache(Featurizer)


class _Part(NamedTuple):
    entries: int
    sums: NDArray[np.float64]
    """A row for the values and a row for their squares."""
    frames: int
    bad: list[BadEntry]
    frameless: list[str]


def compute_sums(
    manifest: Path, settings: FeatureSettings, workers: int | None = None, samples: int | None = None, seed: int = 0
) -> Sums:
    _featurizer(settings)
    total, workers = count_entries(manifest), usable_cores() if workers is None else workers
    entries = read_manifest(manifest, need_text=False)
    if samples is not None and samples < total:
        entries, total = _draw(entries, total, samples, seed), samples
    # The tasks, and so the order of every addition, do not depend on the number of workers.
    size = min(1 + total // LEAST_TASKS, MOST_IN_A_TASK)
    tasks = iter(lambda: list(islice(entries, size)), [])
    sums, frames = np.zeros((2, settings.width)), 0
    tune_process()
    died = TrainerError("WorkerLost", "a worker was killed, perhaps for memory; lower --num-workers")
    processes = min(workers, total) if workers > 1 else 0
    with threadpool_limits(1), ProcessPool(functools.partial(_sum_task, settings), processes, died) as pool:
        for part in all_good(_reporting(pool.map(tasks), ProgressBar(total, "utterances")), manifest):
            sums += part.sums
            frames += part.frames
    if not frames:
        raise TrainerError("BadData", f"no utterance of {manifest} is as long as a window, {settings.window_ms:g} ms")
    log.info("statistics of %d %s features over %s frames", settings.width, settings.specgram_type, f"{frames:,}")
    return Sums(sums[0], sums[1], frames)


def _draw(entries: Iterator[Entry], total: int, samples: int, seed: int) -> Iterator[Entry]:
    chosen = set(np.random.default_rng(seed).choice(total, samples, replace=False).tolist())
    return (entry for number, entry in enumerate(entries) if number in chosen or isinstance(entry, BadEntry))


def _reporting(parts: Iterator[_Part], bar: ProgressBar) -> Iterator[_Part | BadEntry]:
    for part in parts:
        yield from part.bad
        for name in part.frameless:
            log.warning("%s is shorter than a window, and adds no frame", name)
        bar.advance(part.entries)
        yield part


def _sum_task(settings: FeatureSettings, entries: list[Entry]) -> _Part:
    sums, frames, bad, frameless = np.zeros((2, settings.width)), 0, [], []
    for entry in entries:
        features = attempt(_featurizer(settings).read, entry)
        if isinstance(features, BadEntry):
            bad.append(features)
        elif len(features):
            _add(features, sums)
            frames += len(features)
        else:
            frameless.append(f"{entry.place}: {entry[1]}")
        del features  # A long file's would otherwise stay while the next is read.
    return _Part(len(entries), sums, frames, bad, frameless)


def _add(features: Features, sums: NDArray[np.float64]) -> None:
    ones = np.ones(ROWS_AT_ONCE)
    for first in range(0, len(features), ROWS_AT_ONCE):
        rows = features[first : first + ROWS_AT_ONCE].astype(np.float64)
        sums[0] += ones[: len(rows)] @ rows
        rows *= rows
        sums[1] += ones[: len(rows)] @ rows
