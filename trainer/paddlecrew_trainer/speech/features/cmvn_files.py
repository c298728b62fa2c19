"""The files that hold each feature's mean and standard deviation."""

import io
import json
import logging
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.features.settings import FeatureSettings

Vector = NDArray[np.float64]

LEAST_VARIANCE = 1e-20
MOST_BYTES = 2**24
# The header of an array may ask for any amount of memory.
_TOO_MUCH = OverflowError, RecursionError, MemoryError
_MALFORMED = ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error, *_TOO_MUCH
_ADVICE = "make them with paddlecrew-speech cmvn"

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
