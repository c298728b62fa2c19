"""An utterance's samples: one channel, from -1 to 1, at the rate asked for."""

import contextlib
import logging
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from paddlecrew_trainer.speech.entries import Unusable, Utterance
from paddlecrew_trainer.speech.storage import Stored, open_source

Samples = NDArray[np.float32]

LEAST_RATE = 1000
MOST_HOURS = 6
"""An utterance is held whole."""
OVERSHOOT_SECONDS = 0.05
"""A stretch may end this far past its file, since manifests round their times."""
ROUNDING_SECONDS = 1
_UNKNOWN_SIZE = 0x7FFF0000
"""A program that writes WAV to a pipe cannot know the size, and states 0 or a size from here up."""

log = logging.getLogger(__name__)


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
    seconds, stated = count / sound.rate, utterance.stated_seconds
    # NeMo would read only that much, and DeepSpeech2 all.
    if stated is not None and 0 < stated < seconds - ROUNDING_SECONDS:
        finding = f"{utterance.place}: {utterance.source} has {seconds:g} s and its duration says {stated} s"
        log.warning('%s; all of it is used. For only its start, add "offset": 0', finding)
    return seconds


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
    if utterance.offset is None:
        return 0, sound.length
    end, whole = utterance.offset + (utterance.duration or 0), sound.length / sound.rate
    if end > whole + OVERSHOOT_SECONDS:
        raise Unusable(f"the entry reaches to {end:g} s, and the file has only {whole:g} s")
    first = min(round(utterance.offset * sound.rate), sound.length)
    count = sound.length if utterance.duration is None else round(utterance.duration * sound.rate)
    return first, min(count, sound.length - first)


@contextlib.contextmanager
def _open(utterance: Utterance) -> Iterator[_Sound]:
    with open_source(utterance.source) as stored:
        if sound := _plain_wav(stored):
            yield sound
            return
        try:
            with soundfile.SoundFile(stored, "r") as file:
                if file.frames >= 2**48:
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


def _whole_flac(stored: Stored, channels: int) -> Samples:
    """The same samples as libsndfile's, in little over half the time. A frame that fails its checksum is left out."""
    import miniaudio  # Slow to load.

    try:
        decoded = miniaudio.flac_read_f32(stored.read_at(0, stored.size))
    except miniaudio.DecodeError:
        raise Unusable("the file is damaged or cut short") from None
    return np.frombuffer(decoded.samples, np.float32).reshape(-1, channels)


def _plain_wav(stored: Stored) -> _Sound | None:
    """16-bit WAV, which libsndfile opens several times slower. It also takes any WAV that is cut short for whole."""
    head = stored.read_at(0, 12)
    if (head[:4], head[8:]) != (b"RIFF", b"WAVE"):
        return None
    position, layout = 12, None
    while len(chunk := stored.read_at(position, 24)) >= 8:
        name, size = struct.unpack_from("<4sI", chunk)
        position += 8
        if name == b"data":
            break
        if name == b"fmt " and len(chunk) == 24:
            layout = struct.unpack_from("<HHI6xH", chunk, 8)
        elif not name.isascii() or b"\0" in name:
            return None
        position += size + size % 2
    else:
        return None
    left = stored.size - position
    if left < size < _UNKNOWN_SIZE:
        raise Unusable(f"the file is cut short: it has {left} of {size} bytes of audio")
    if not size and int.from_bytes(head[4:8], "little") <= position - 8:
        size = left
    encoding, channels, rate, bits = layout or (0, 0, 0, 0)
    if (encoding, bits) != (1, 16) or not channels:
        return None

    def read(first: int, count: int) -> Samples:
        content = stored.read_at(position + first * 2 * channels, count * 2 * channels)
        samples = np.frombuffer(content, "<i2").astype(np.float32)
        samples *= 2**-15
        return samples.reshape(-1, channels)

    return _Sound(rate, min(size, left) // (2 * channels), read)
