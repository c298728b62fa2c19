"""An utterance's samples: one channel, from -1 to 1, at the rate asked for."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from paddlecrew_trainer.speech.audio.tar import FileSlice, open_source
from paddlecrew_trainer.speech.audio.wav import Wav, read_wav
from paddlecrew_trainer.speech.manifest.entries import Unusable, Utterance

Samples = NDArray[np.float32]

LEAST_RATE = 1000
MOST_HOURS = 6
"""An utterance is held whole."""
OVERSHOOT_SECONDS = 0.05
"""A stretch may end this far past its file, since manifests round their times."""
ROUNDING_SECONDS = 1


class _Sound(NamedTuple):
    rate: int
    length: int
    read: Callable[[int, int], Samples]
    """Takes the first sample and a count, and gives a column for each channel."""


def read_duration(utterance: Utterance) -> float:
    """In seconds. Only the last sample is read, which shows that the file is whole."""
    with _open(utterance) as sound:
        first, count = _stretch(utterance, sound)
        if count and not len(sound.read(first + count - 1, 1)):
            raise Unusable("the file is cut short")
    return count / sound.rate


def read_samples(utterance: Utterance, rate: int) -> Samples:
    with _open(utterance) as sound:
        first, count = _stretch(utterance, sound)
        if count > MOST_HOURS * 3600 * sound.rate:
            raise Unusable(f"the audio is longer than {MOST_HOURS} hours; list its parts, with offset and duration")
        channels = sound.read(first, count)
    if len(channels) < count:
        raise Unusable("the file is damaged or cut short")
    width = channels.shape[1]
    samples = channels[:, 0] if width == 1 else channels @ np.full(width, 1 / width, np.float32)
    return samples if sound.rate == rate or not count else soxr.resample(samples, sound.rate, rate)


def _stretch(utterance: Utterance, sound: _Sound) -> tuple[int, int]:
    if sound.rate < LEAST_RATE:
        raise Unusable(f"the header gives a rate of {sound.rate} Hz, which is not speech")
    whole, stated = sound.length / sound.rate, utterance.stated_seconds
    # NeMo would read only that much, and DeepSpeech2 all.
    if stated is not None and 0 < stated < whole - ROUNDING_SECONDS:
        advice = 'add "offset": 0 for only its start, or remove the duration for all of it'
        raise Unusable(f"the file has {whole:g} s and its duration says {stated} s ({advice})")
    if utterance.offset is None:
        return 0, sound.length
    end = utterance.offset + (utterance.duration or 0)
    if end > whole + OVERSHOOT_SECONDS:
        raise Unusable(f"the entry reaches to {end:g} s, and the file has only {whole:g} s")
    first = min(round(utterance.offset * sound.rate), sound.length)
    count = sound.length if utterance.duration is None else round(utterance.duration * sound.rate)
    return first, min(count, sound.length - first)


@contextlib.contextmanager
def _open(utterance: Utterance) -> Iterator[_Sound]:
    with open_source(utterance.source) as stored:
        wav = read_wav(stored)
        if wav and wav.plain:
            yield _plain_sound(stored, wav, *wav.plain)
            return
        try:
            with soundfile.SoundFile(wav.mended if wav else stored, "r") as file:
                if file.frames >= 2**48 or not (file.frames or wav):
                    raise Unusable("the header does not say how long the audio is; encode the file again")

                def read(first: int, count: int) -> Samples:
                    if file.format == "FLAC" and count == file.frames:
                        whole = _whole_flac(stored, file.channels)
                        # It reads to the end of the bytes, whatever length the header states.
                        if len(whole) > count:
                            raise Unusable("the file has more audio than its header says; encode it again")
                        return whole
                    try:
                        # Some encodings, such as GSM, allow no seeking.
                        skip = 0 if file.seekable() else first
                        if first and not skip:
                            file.seek(first)
                        return np.asarray(file.read(skip + count, "float32", always_2d=True)[skip:])
                    except soundfile.LibsndfileError:
                        raise Unusable("the file is damaged or cut short") from None

                yield _Sound(file.samplerate, file.frames, read)
        except soundfile.LibsndfileError as error:
            problem = error.error_string.rstrip(".") if stored.size else "the file has no bytes"
            raise Unusable(f"cannot be read as WAV or FLAC ({problem})") from None


def _whole_flac(stored: FileSlice, channels: int) -> Samples:
    """The same samples as libsndfile's, in little over half the time. A frame that fails its checksum is left out."""
    import miniaudio  # Slow to load.

    try:
        decoded = miniaudio.flac_read_f32(stored.read_at(0, stored.size))
    except miniaudio.DecodeError:
        raise Unusable("the file is damaged or cut short") from None
    return np.frombuffer(decoded.samples, np.float32).reshape(-1, channels)


def _plain_sound(stored: FileSlice, wav: Wav, channels: int, rate: int) -> _Sound:
    """16-bit WAV, which libsndfile opens several times slower."""

    def read(first: int, count: int) -> Samples:
        content = stored.read_at(wav.start + first * 2 * channels, count * 2 * channels)
        samples = np.frombuffer(content, "<i2").astype(np.float32)
        samples *= 2**-15
        return samples.reshape(-1, channels)

    return _Sound(rate, wav.size // (2 * channels), read)
