"""Utterances as DeepSpeech2 takes them: checked, ordered by length, normalised, masked and padded."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.deepspeech2.sizes import Size
from paddlecrew_trainer.speech.audio.decode import read_duration
from paddlecrew_trainer.speech.features.cmvn import Statistics
from paddlecrew_trainer.speech.features.featurizer import Features, Featurizer
from paddlecrew_trainer.speech.features.settings import FeatureSettings
from paddlecrew_trainer.speech.manifest.entries import BadEntry, Entry, Utterance, all_good, attempt

LEAST_STD = 1e-3
"""A feature that never varied in the statistics must not blow up when it does."""
MOST_CHARACTERS = 639
"""warp-ctc's largest GPU kernel has 1,280 states, and a text needs 2 n + 1. It holds on a CPU too, so that a run can
move between the two."""
LENGTH_JITTER = 0.1
MASKS = 2
MASKED_BINS, MASKED_SECONDS, MASKED_SHARE = 0.2, 0.4, 0.1
"""The widest mask: as a share of the bins, in seconds, and as a share of the utterance."""


class Sample(NamedTuple):
    utterance: Utterance
    seconds: float


def read_headers(entries: Iterable[Entry], manifest: Path) -> list[Sample]:
    """Opens every file, so that a bad one stops the job now and not hours in."""
    outcomes = (attempt(lambda utterance: Sample(utterance, read_duration(utterance)), entry) for entry in entries)
    return list(all_good(outcomes, manifest))


def why_left_out(sample: Sample, settings: FeatureSettings, size: Size, most_seconds: float) -> str | None:
    if sample.seconds > most_seconds:
        return f"longer than --max-duration: {sample.seconds:.1f} s"
    text = sample.utterance.text
    if not text:  # Paddle's CTC divides by zero on a batch of these.
        return "without text"
    if len(text) > MOST_CHARACTERS:
        return (
            f"too long for CTC on a GPU: its text has {len(text)} characters; split it into {MOST_CHARACTERS} or fewer"
        )
    # CTC needs a blank between equal neighbours. With fewer steps, Paddle gives a loss of 0 and says nothing.
    needed = len(text) + sum(left == right for left, right in pairwise(text))
    steps = size.steps(settings.frames(int(sample.seconds * settings.sample_rate + 1e-6)))
    if steps < needed:
        return f"too short for its text: {sample.seconds:.2f} s gives {steps} steps, and the text needs {needed}"
    return None


def bucketed(seconds: NDArray[np.float64], batch_size: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Batches of like length in random order. Each is sorted, so that dealing it in turn gives ranks equal work."""
    order = np.argsort(seconds * random.uniform(1, 1 + LENGTH_JITTER, len(seconds)))
    # The one short batch has to come last, but need not always hold the longest utterances.
    whole, rest = divmod(len(order), batch_size)
    cut = int(random.integers(whole + 1)) * batch_size
    batches = random.permutation(np.delete(order, slice(cut, cut + rest)).reshape(whole, batch_size))
    in_turn = (batch[np.argsort(seconds[batch])] for batch in (*batches, order[cut : cut + rest]))
    return np.concatenate(list(in_turn))


class Inputs:
    def __init__(self, settings: FeatureSettings, statistics: Statistics) -> None:
        self._settings, self._featurizer = settings, Featurizer(settings)
        self._mean = statistics.mean.astype(np.float32)
        self._std = np.maximum(statistics.std, LEAST_STD).astype(np.float32)

    def batch(
        self, utterances: Sequence[Utterance], masking: np.random.Generator | None = None
    ) -> tuple[Features, NDArray[np.int64]]:
        """Features padded with zeros, and each utterance's frames."""
        each = [self._read(utterance) for utterance in utterances]
        lengths = np.array([len(features) for features in each], np.int64)
        padded = np.zeros((len(each), max(1, lengths.max()), self._settings.width), np.float32)
        for row, features in zip(padded, each, strict=True):
            inside = np.divide(features - self._mean, self._std, out=row[: len(features)])
            if masking:
                self._mask(inside, masking)
        return padded, lengths

    def _read(self, utterance: Utterance) -> Features:
        features = attempt(self._featurizer.read, utterance)
        if isinstance(features, BadEntry):
            raise TrainerError("BadData", f"{features.place}: {features.problem}; correct or remove that entry")
        return features

    def _mask(self, features: Features, random: np.random.Generator) -> None:
        """SpecAugment without warping. A masked bin's differences are masked with it."""

        def stretch(length: int, widest: float) -> slice:
            width = random.integers(int(widest) + 1)
            start = random.integers(length - width + 1)
            return slice(start, start + width)

        frames, bins = len(features), self._settings.feat_dim
        widest_in_time = min(MASKED_SHARE * frames, MASKED_SECONDS * 1000 / self._settings.stride_ms)
        for _ in range(MASKS):
            features.reshape(frames, -1, bins)[:, :, stretch(bins, MASKED_BINS * bins)] = 0
            features[stretch(frames, widest_in_time)] = 0
