import contextlib
import os
import tarfile

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.speech.audio.decode import read_duration, read_samples
from paddlecrew_trainer.speech.manifest.entries import Source, Unusable, Utterance
from tests.speech.recordings import write_noise


def utterance(path, member=None, **fields):
    return Utterance("here", Source(str(path), member), **fields)


def tone(rate, start=0.0, seconds=0.5):
    return 0.4 * np.sin(2 * np.pi * 443 * (start + np.arange(round(rate * seconds)) / rate))


@pytest.mark.parametrize("packed", [False, True], ids=["loose", "packed"])
@pytest.mark.parametrize(
    ("container", "width", "rate", "channels"),
    [
        ("WAV", "PCM_16", 16000, 1),
        ("WAV", "PCM_16", 44100, 2),
        ("WAV", "PCM_U8", 8000, 1),
        ("WAV", "ULAW", 8000, 1),
        ("WAV", "PCM_24", 48000, 2),
        ("WAV", "PCM_32", 22050, 1),
        ("WAV", "FLOAT", 16000, 3),
        ("WAVEX", "PCM_16", 16000, 6),
        ("FLAC", "PCM_16", 16000, 1),
        ("FLAC", "PCM_24", 96000, 2),
    ],
)
def test_any_rate_width_and_channels_give_the_same_sound(tmp_path, container, width, rate, channels, packed):
    path, levels = tmp_path / "sound", np.linspace(0.5, 1.5, channels) if channels > 1 else [1]
    soundfile.write(path, np.outer(tone(rate), levels), rate, width, format=container)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(path, "./deep/sound")
    place = (tmp_path / "a.tar", "deep/sound") if packed else (path,)
    for entry, expected in (
        (utterance(*place), tone(16000)),
        (utterance(*place, offset=0.2, duration=0.1), tone(16000, 0.2, 0.1)),
        (utterance(*place, offset=0.4, duration=0.11), tone(16000, 0.4, 0.1)),
    ):
        samples = read_samples(entry, 16000)
        assert len(samples) == len(expected) == round(read_duration(entry) * 16000)
        np.testing.assert_allclose(samples[100:-100], expected[100:-100], atol=0.012)


def with_sizes(path, data, riff=None):
    content = bytearray(path.read_bytes())
    order, at = "big" if content[:4] == b"RIFX" else "little", content.index(b"data") + 4
    content[at : at + 4] = data.to_bytes(4, order)
    content[4:8] = content[4:8] if riff is None else riff.to_bytes(4, order)
    path.write_bytes(content)
    return utterance(path)


@pytest.mark.parametrize(
    ("container", "width", "order"),
    [
        *(("WAV", width, "FILE") for width in ("PCM_16", "PCM_24", "PCM_U8", "FLOAT", "ULAW", "IMA_ADPCM")),
        ("WAVEX", "PCM_16", "FILE"),
        ("WAV", "PCM_16", "BIG"),
    ],
)
def test_a_wav_that_was_written_to_a_pipe_is_read_to_its_end(tmp_path, container, width, order):
    soundfile.write(path := tmp_path / "a.wav", tone(16000), 16000, width, order, container)
    expected = read_samples(utterance(path), 16000)
    for data in (0, 0x7FFFF000, 2**31 - 1, 2**31, 2**32 - 1):
        for riff in (path.stat().st_size - 8, 0, 36, 2**32 - 1):
            np.testing.assert_array_equal(read_samples(with_sizes(path, data, riff), 16000), expected)
            assert read_duration(utterance(path)) == len(expected) / 16000 >= 0.5


@pytest.mark.parametrize("width", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_so_is_an_rf64(tmp_path, width, filler):
    soundfile.write(path := tmp_path / "a.wav", tone(16000), 16000, width, format="RF64")
    expected, content = read_samples(utterance(path), 16000), path.read_bytes()
    path.write_bytes(content[:20] + filler * 24 + content[44:])
    np.testing.assert_array_equal(read_samples(utterance(path), 16000), expected)
    path.write_bytes(content[:5000])
    with pytest.raises(Unusable, match="cut short"):
        read_duration(utterance(path))


@pytest.mark.parametrize("seconds", [0, 0.2])
@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"TAG" + b"a" * 125, b"ID3\4" + bytes(60), b"\n"])
def test_what_follows_the_audio_is_not_taken_for_it(tmp_path, tail, seconds):
    path = write_noise(tmp_path / "a.wav", seconds)
    path.write_bytes(path.read_bytes() + tail)
    assert read_duration(utterance(path)) == seconds


def test_a_wav_with_more_audio_than_its_header_says_is_refused_but_padding_is_not(tmp_path):
    whole = write_noise(path := tmp_path / "a.wav").read_bytes()
    with pytest.raises(Unusable, match="gives 1000 bytes of audio, and 5400 more follow"):
        read_duration(with_sizes(path, 1000, 1036))
    path.write_bytes(whole * 2)
    with pytest.raises(Unusable, match="6444 more follow"):
        read_duration(utterance(path))
    path.write_bytes(whole + bytes(500))
    assert read_duration(utterance(path)) == 0.2


def test_another_format_without_a_length_is_refused(tmp_path):
    content = write_noise(path := tmp_path / "a.au").read_bytes()
    path.write_bytes(content[:8] + bytes(4) + content[12:])
    with pytest.raises(Unusable, match="does not say how long"):
        read_duration(utterance(path))


@pytest.mark.parametrize(("name", "width"), [("a.wav", "PCM_16"), ("a.wav", "PCM_24"), ("a.flac", "PCM_16")])
def test_half_a_file_is_not_taken_for_whole(tmp_path, name, width):
    soundfile.write(path := tmp_path / name, tone(16000, seconds=2), 16000, width)
    os.truncate(path, path.stat().st_size // 2)
    for read in (read_duration, lambda entry: read_samples(entry, 16000)):
        with pytest.raises(Unusable):
            read(utterance(path))


@pytest.mark.parametrize(("width", "channels"), [("PCM_S8", 1), ("PCM_16", 1), ("PCM_24", 2)])
def test_a_whole_flac_has_the_same_samples_as_its_parts(tmp_path, width, channels):
    soundfile.write(
        path := tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, (16000, channels)), 16000, width
    )
    parts = [read_samples(utterance(path, offset=offset, duration=0.5), 16000) for offset in (0, 0.5)]
    np.testing.assert_array_equal(read_samples(utterance(path), 16000), np.concatenate(parts))


@pytest.mark.parametrize("share", [0.05, 0.5, 0.99])
def test_a_flac_with_one_changed_bit_is_refused(tmp_path, share):
    content = bytearray(write_noise(path := tmp_path / "a.flac", seconds=2).read_bytes())
    content[int(share * len(content))] ^= 1
    path.write_bytes(content)
    with pytest.raises(Unusable, match="damaged"):
        read_samples(utterance(path), 16000)


def test_two_flacs_joined_into_one_file_are_refused(tmp_path):
    path = write_noise(tmp_path / "a.flac", seconds=2)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(Unusable, match="more audio than its header says"):
        read_samples(utterance(path), 16000)


def test_a_day_of_audio_is_read_only_in_parts(tmp_path):
    content = bytearray(write_noise(path := tmp_path / "a.wav", rate=1000).read_bytes())
    content[40:44] = (24 * 3600 * 2000).to_bytes(4, "little")
    path.write_bytes(content)
    os.truncate(path, 44 + 24 * 3600 * 2000)
    assert len(read_samples(utterance(path, offset=80_000, duration=1), 1000)) == 1000
    with pytest.raises(Unusable, match="longer than 6 hours"):
        read_samples(utterance(path), 1000)


def test_a_tar_with_links_to_equal_files_is_read(tmp_path):
    os.link(write_noise(tmp_path / "a.wav"), tmp_path / "b.wav")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("a.wav", "b.wav"):
            archive.add(tmp_path / name, name)
    assert read_duration(utterance(tmp_path / "a.tar", "b.wav")) == 0.2


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, 47), st.integers(0, 255), max_size=3), st.integers(0, 400))
def test_a_damaged_header_gives_samples_or_a_complaint(tmp_path_factory, damage, cut):
    path = write_noise(tmp_path_factory.getbasetemp() / "damaged.wav", 0.01)
    content = bytearray(path.read_bytes())
    for position, value in damage.items():
        content[position] = value
    path.write_bytes(content[: len(content) - cut] if cut % 2 else content)
    with contextlib.suppress(Unusable):
        assert len(read_samples(utterance(path), 16000)) < 10_000
