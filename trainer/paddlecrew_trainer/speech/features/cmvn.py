"""Each feature's mean and standard deviation: the files that hold them, and their sums over a manifest."""

import functools
import io
import json
import logging
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from paddlecrew_trainer.data.process_pool import ProcessPool, usable_cores
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.reporting.progress_bar import ProgressBar
from paddlecrew_trainer.speech.features.featurizer import Features, Featurizer
from paddlecrew_trainer.speech.features.settings import FeatureSettings
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Entry, all_good, attempt
from paddlecrew_trainer.speech.manifest.reader import count_entries, read_manifest
from paddlecrew_trainer.training.cpu_tuning import tune_process

Vector = NDArray[np.float64]

LEAST_VARIANCE = 1e-20
MOST_BYTES = 2**24
# The header of an array may ask for any amount of memory.
_TOO_MUCH = OverflowError, RecursionError, MemoryError
_MALFORMED = ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error, *_TOO_MUCH
_ADVICE = "make them with paddlecrew-speech cmvn"

LEAST_TASKS, MOST_IN_A_TASK = 128, 64
ROWS_AT_ONCE = 512

log = logging.getLogger(__name__)


class Statistics(NamedTuple):
    mean: Vector
    std: Vector


class Sums(NamedTuple):
    values: Vector
    squares: Vector
    frames: int

    def statistics(self) -> Statistics:
        mean = self.values / self.frames
        return Statistics(mean, np.sqrt(np.maximum(self.squares / self.frames - mean**2, LEAST_VARIANCE)))


def write_statistics(path: Path, sums: Sums, settings: FeatureSettings) -> None:
    if path.suffix.lower() == ".npz":
        write_npz(path, sums.statistics(), settings, frame_num=sums.frames)
    else:
        record = {"mean_stat": sums.values.tolist(), "var_stat": sums.squares.tolist(), "frame_num": sums.frames}
        path.write_text(json.dumps(record | {"settings": settings.to_json()}) + "\n")


def write_npz(path: Path, statistics: Statistics, settings: FeatureSettings, **more: Any) -> None:
    mean, std = (vector[:, np.newaxis] for vector in statistics)
    with path.open("wb") as stream:
        np.savez(stream, mean=mean, std=std, settings=json.dumps(settings.to_json()), **more)


def read_statistics(path: Path, settings: FeatureSettings, seconds: Sequence[float] = ()) -> Statistics:
    """Refuses those that do not belong to these settings, and remarks on those not of utterances of these lengths."""
    try:
        with path.open("rb") as stream, np.errstate(all="ignore"):
            statistics, made_with, frames = _parse(stream.read(MOST_BYTES + 1))
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot read the statistics {path}: {error.strerror}; {_ADVICE}") from None
    except _MALFORMED:
        forms = "an .npz file with mean and std, or JSON with mean_stat, var_stat and frame_num"
        forms += f", of up to {MOST_BYTES // 2**20} MiB"
        raise TrainerError("BadData", f"{path} does not hold statistics, which are {forms}; {_ADVICE}") from None
    differences = [
        f"--{name.replace('_', '-')} {made_with[name]} where this run has {value}"
        for name, value in settings.to_json().items()
        if made_with.get(name, value) != value
    ]
    if not differences and len(statistics.mean) != settings.width:
        differences = [f"{len(statistics.mean)} features a frame where this run has {settings.width}"]
    if differences:
        advice = f"use the same options, or {_ADVICE}"
        raise TrainerError("BadData", f"{path} was made with other settings: {', '.join(differences)}; {advice}")
    if not made_with:
        log.warning("%s does not say what settings made it, so only its size was checked", path)
    expected = sum(settings.frames(round(each * settings.sample_rate)) for each in seconds)
    # Resampling may round an utterance's length the other way.
    if seconds and frames and abs(frames - expected) > len(seconds):
        finding = (
            f"{path} counts {frames:,} frames and the data has {expected:,}, so it is of a sample or of other data"
        )
        log.warning("%s; if it is stale, %s, or remove it and let prepare make it", finding, _ADVICE)
    return statistics


def _parse(content: bytes) -> tuple[Statistics, dict[str, Any], int]:
    """Also gives the settings and the number of frames, where the file has them."""
    if len(content) > MOST_BYTES:
        raise ValueError
    # By content, as upstream writes JSON into files named .npz.
    if content.startswith(b"PK"):
        arrays = np.load(io.BytesIO(content))
        if sum(member.file_size for member in arrays.zip.infolist()) > MOST_BYTES:
            raise ValueError
        mean, std = _vectors(arrays["mean"], arrays["std"])
        made_with, frames = json.loads(str(arrays.get("settings", "{}"))), arrays.get("frame_num", 0)
    else:
        record = json.loads(content)
        values, squares = _vectors(record["mean_stat"], record["var_stat"])
        # Sums of squares cannot be this small, but variances under the same name can.
        if not record["frame_num"] >= 1 or (squares * record["frame_num"] < 0.999 * values**2).any():
            raise ValueError
        mean, std = Sums(values, squares, record["frame_num"]).statistics()
        made_with, frames = record.get("settings", {}), record["frame_num"]
    if not np.isfinite([mean, std]).all() or (std < 0).any() or not std.any():
        raise ValueError
    return Statistics(mean, std), dict(made_with), int(frames)


def _vectors(*pair: Any) -> NDArray[np.float64]:
    return np.array(pair, np.float64).reshape(2, -1)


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
    featurizer = Featurizer(settings)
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
    with threadpool_limits(1), ProcessPool(functools.partial(_sum_task, featurizer), processes, died) as pool:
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


def _sum_task(featurizer: Featurizer, entries: list[Entry]) -> _Part:
    sums, frames, bad, frameless = np.zeros((2, featurizer.settings.width)), 0, [], []
    # With its usual buffer, which is longer than a frame, NumPy copies overlapping frames before it works on them.
    usual = np.setbufsize(256)
    for entry in entries:
        features = attempt(featurizer.read, entry)
        if isinstance(features, BadEntry):
            bad.append(features)
        elif len(features):
            _add(features, sums)
            frames += len(features)
        else:
            frameless.append(f"{entry.place}: {entry[1]}")
        del features  # A long file's would otherwise stay while the next is read.
    np.setbufsize(usual)
    return _Part(len(entries), sums, frames, bad, frameless)


def _add(features: Features, sums: NDArray[np.float64]) -> None:
    ones = np.ones(ROWS_AT_ONCE)
    for first in range(0, len(features), ROWS_AT_ONCE):
        rows = features[first : first + ROWS_AT_ONCE].astype(np.float64)
        sums[0] += ones[: len(rows)] @ rows
        rows *= rows
        sums[1] += ones[: len(rows)] @ rows
