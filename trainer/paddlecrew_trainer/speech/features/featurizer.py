"""Samples to features: a linear spectrogram, or Kaldi's filter bank or cepstrum without dither."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.audio.decode import Samples, read_samples
from paddlecrew_trainer.speech.features.settings import MFCC_FILTERS, FeatureSettings
from paddlecrew_trainer.speech.manifest.entries import Unusable, Utterance

# Both have the same FFT, but SciPy takes as long to load as an hour of audio does, and NumPy 1 lacks single precision.
if TYPE_CHECKING or np.lib.NumpyVersion(np.__version__) >= "2.0.0":
    from numpy.fft import rfft
else:
    from scipy.fft import rfft

Features = NDArray[np.float32]
"""A row for each frame."""

PRE_EMPHASIS = 0.97
LOWEST_HZ = 20
LIFTER = 22
KALDI_FLOOR = float(np.finfo(np.float32).eps)
LINEAR_FLOOR = 1e-14
MOST_GAIN = 1e15
"""300 dB. Silence in a file of floats may be only nearly zero, and its gain would overflow."""
BLOCK_VALUES = 2**18
"""Frames are worked on in blocks of about this many samples, which stay in the processor's cache."""
BAND_FILTERS = 8


class Featurizer:
    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        hann = np.hanning(settings.window)
        if settings.specgram_type == "linear":
            # Scaled to give a density. A bin also stands for its mirror image, except at 0 and at half the rate.
            self._fft_size = settings.window
            self._taper = self._fft_size * hann * np.sqrt(2 / (settings.sample_rate * np.sum(hann**2)))
        else:
            self._fft_size = 1 << (settings.window - 1).bit_length()
            self._taper = (self._fft_size * (1 - PRE_EMPHASIS) * hann**0.85).astype(np.float32)
            self._filters = settings.feat_dim if settings.specgram_type == "fbank" else MFCC_FILTERS
            self._bands = _bands(_mel_filters(self._filters, self._fft_size, settings.sample_rate))
            self._cosines = _liftered_cosines(settings.feat_dim) if settings.specgram_type == "mfcc" else None

    def read(self, utterance: Utterance) -> Features:
        return self.compute(read_samples(utterance, self.settings.sample_rate))

    def compute(self, samples: Samples) -> Features:
        settings, gain = self.settings, self._gain(samples)
        features = np.empty((settings.frames(len(samples)), settings.feat_dim), np.float32)
        block = max(1, BLOCK_VALUES // self._fft_size)
        padded = np.zeros((min(block, len(features)), self._fft_size), np.float32)
        fill = self._linear if settings.specgram_type == "linear" else self._kaldi
        for first in range(0, len(features), block):
            rows = features[first : first + block]
            stretch = samples[first * settings.hop :][: (len(rows) - 1) * settings.hop + settings.window]
            fill(stretch, gain, padded[: len(rows)], rows)
        if settings.delta_delta:
            slopes = _slopes(features)
            return np.hstack([features, slopes, _slopes(slopes)])
        return features

    def _gain(self, samples: Samples) -> float:
        pieces = (samples[start : start + 2**15].astype(np.float64) for start in range(0, len(samples), 2**15))
        with np.errstate(all="ignore"):
            energy = sum(float(piece @ piece) for piece in pieces)
        if not math.isfinite(energy):
            raise Unusable("some samples are not numbers")
        if self.settings.target_db is None or not energy:
            return 1.0
        return min(math.sqrt(10 ** (self.settings.target_db / 10) * len(samples) / energy), MOST_GAIN)

    def _linear(self, stretch: Samples, gain: float, padded: Features, rows: Features) -> None:
        np.multiply(self._frames(stretch), (self._taper * gain).astype(np.float32), out=padded)
        squares = _squared_spectrum(padded)
        np.add(squares[:, ::2], squares[:, 1::2], out=rows)
        rows[:, 0] /= 2
        if self._fft_size % 2 == 0:
            rows[:, -1] /= 2
        rows += LINEAR_FLOOR
        np.log(rows, out=rows)

    def _kaldi(self, stretch: Samples, gain: float, padded: Features, rows: Features) -> None:
        # In double precision: a sample that lands on the other side of a whole number shows in the quiet bands.
        scaled = stretch.astype(np.float64)
        scaled *= gain * 32768
        signal = np.trunc(scaled, out=scaled).astype(np.float32)
        signal.clip(-32768, 32767, out=signal)
        # Sums of whole numbers are exact, so a constant signal leaves nothing.
        means = np.einsum("ij->i", self._frames(signal))[:, np.newaxis] / self.settings.window
        # Frames overlap, so the signal is emphasised once for all. That changes only a frame's first sample, where the
        # taper is zero. With a factor left to the taper, a constant stays as it is, and cancels exactly.
        emphasised = np.zeros_like(signal)
        np.subtract(signal[1:], signal[:-1], out=emphasised[1:])
        emphasised *= PRE_EMPHASIS / (1 - PRE_EMPHASIS)
        emphasised += signal
        windows = padded[:, : self.settings.window]
        np.subtract(self._frames(emphasised), means, out=windows)
        windows *= self._taper
        squares = _squared_spectrum(padded)
        energies = rows if self._cosines is None else np.empty((len(rows), self._filters), np.float32)
        for parts, filters, weights in self._bands:
            np.matmul(squares[:, parts], weights, out=energies[:, filters])
        np.log(np.maximum(energies, KALDI_FLOOR, out=energies), out=energies)
        if self._cosines is not None:
            np.matmul(energies, self._cosines, out=rows)
            centred = self._frames(signal) - means
            rows[:, 0] = np.log(np.maximum(np.einsum("ij,ij->i", centred, centred), KALDI_FLOOR))

    def _frames(self, signal: Samples) -> Features:
        """A view. sliding_window_view gives the same, but its checks add 7% to a short utterance."""
        shape, size = (self.settings.frames(len(signal)), self.settings.window), signal.itemsize
        strides = self.settings.hop * size, size
        frames: Features = np.ndarray(shape, signal.dtype, np.ascontiguousarray(signal), strides=strides)
        return frames


def _squared_spectrum(frames: Features) -> Features:
    """The squares of each bin's real and imaginary parts, side by side, for frames multiplied by their length."""
    # With no norm, NumPy works in double precision.
    parts: Features = rfft(frames, norm="forward").view(np.float32)
    parts *= parts
    return parts


def _mel_filters(count: int, fft_size: int, rate: int) -> NDArray[np.float64]:
    """A row for each bin of the FFT, and a triangle in each column."""
    corners, step = np.linspace(np.log1p(LOWEST_HZ / 700), np.log1p(rate / 2 / 700), count + 2, retstep=True)
    bins = np.log1p(np.arange(fft_size // 2) * rate / fft_size / 700)
    filters: NDArray[np.float64] = np.maximum(0, 1 - np.abs(bins[:, np.newaxis] - corners[1:-1]) / step)
    if not filters.any(axis=0).all():
        raise TrainerError(
            "BadArguments",
            f"{count} mel filters are too many for this window and rate, and some would be empty; "
            "lower --feat-dim or raise --window-ms",
        )
    return filters


def _bands(filters: NDArray[np.float64]) -> list[tuple[slice, slice, Features]]:
    """The parts of the matrix that are not zero, which are a tenth of it, with each bin twice for its two parts."""
    bands = []
    for first in range(0, filters.shape[1], BAND_FILTERS):
        columns = slice(first, first + BAND_FILTERS)
        weights = filters[:, columns].repeat(2, axis=0)
        used = np.flatnonzero(weights.any(axis=1))
        parts = slice(used[0], used[-1] + 1)
        bands.append((parts, columns, weights[parts].astype(np.float32)))
    return bands


def _liftered_cosines(count: int) -> Features:
    angles = np.outer(np.arange(MFCC_FILTERS) + 0.5, np.arange(count)) * np.pi / MFCC_FILTERS
    cosines = np.cos(angles) / np.linalg.norm(np.cos(angles), axis=0)
    return np.asarray(cosines * (1 + LIFTER / 2 * np.sin(np.pi * np.arange(count) / LIFTER)), np.float32)


def _slopes(features: Features) -> Features:
    """The least-squares slope over five frames. The first and last frames are repeated."""
    padded = np.concatenate([features[:1], features[:1], features, features[-1:], features[-1:]])
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10, np.float32)
