"""Against kaldi-native-fbank and plain double-precision arithmetic, on real recordings."""

import json

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile
import soxr

from paddlecrew_trainer.speech.features.featurizer import Featurizer
from paddlecrew_trainer.speech.features.settings import FeatureOptions
from tests.speech.recordings import sentences, short_prompts, write_manifest


def levelled(path, rate, decibels=-20):
    samples, own_rate = soundfile.read(path, dtype="float32")
    samples = (samples if own_rate == rate else soxr.resample(samples, own_rate, rate)).astype(np.float64)
    return samples * np.sqrt(10 ** (decibels / 10) / np.mean(samples**2))


def kaldi(samples, kind, dimension, rate, window=25, stride=10):
    options = knf.FbankOptions() if kind == "fbank" else knf.MfccOptions()
    frame = options.frame_opts
    frame.dither, frame.samp_freq, frame.frame_length_ms, frame.frame_shift_ms = 0, rate, window, stride
    if kind == "fbank":
        options.mel_opts.num_bins = dimension
    else:
        options.mel_opts.num_bins, options.num_ceps = 23, dimension
    computer = (knf.OnlineFbank if kind == "fbank" else knf.OnlineMfcc)(options)
    computer.accept_waveform(rate, (samples * 32768).clip(-32768, 32767).astype(np.int16).tolist())
    computer.input_finished()
    return np.array([computer.get_frame(number) for number in range(computer.num_frames_ready)], np.float64)


def spectrogram(samples, rate, window, hop):
    taper = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window) / (window - 1))
    frames = np.array([samples[start : start + window] for start in range(0, len(samples) - window + 1, hop)])
    power = np.abs(np.fft.fft(frames * taper)[:, : window // 2 + 1]) ** 2 / (rate * np.sum(taper**2))
    power[:, 1 : (window + 1) // 2] *= 2
    return np.log(power + 1e-14)


def assert_agrees(file, features):
    made = np.load(file)
    assert made["frame_num"] == len(features)
    assert made["mean"].shape == made["std"].shape == (features.shape[1], 1)
    errors = [np.abs(made[name][:, 0] - getattr(features, name)(axis=0)).max() for name in ("mean", "std")]
    print(f"largest differences: mean {errors[0]:.1e}, std {errors[1]:.1e}")
    assert max(errors) < 1e-4


def recordings(name):
    return sentences() if name == "sentences" else [prompt["audio_filepath"] for prompt in short_prompts(100)]


@pytest.mark.parametrize(
    ("name", "kind", "dimension", "rate", "window", "stride", "decibels"),
    [
        ("sentences", "fbank", 80, 16000, 25, 10, -20),
        ("sentences", "mfcc", 13, 16000, 25, 10, -20),
        ("sentences", "fbank", 40, 16000, 32, 12.5, -3),
        ("sentences", "fbank", 64, 22050, 25, 10, -20),
        ("prompts", "fbank", 40, 8000, 25, 10, -20),
        ("prompts", "mfcc", 20, 8000, 20, 10, -26),
        ("prompts", "fbank", 80, 16000, 25, 10, -20),
        ("prompts", "mfcc", 13, 16000, 25, 10, -20),
    ],
)
def test_statistics_are_kaldis(speech, tmp_path, name, kind, dimension, rate, window, stride, decibels):
    files = recordings(name)
    options = ["--specgram-type", kind, "--feat-dim", dimension, "--sample-rate", rate, "--target-db", decibels]
    options += ["--window-ms", window, "--stride-ms", stride, "--num-workers", 1]
    speech("cmvn", "--manifest", write_manifest(tmp_path / "m", files), "--output", "s.npz", *options)
    each = [kaldi(levelled(file, rate, decibels), kind, dimension, rate, window, stride) for file in files]
    assert_agrees("s.npz", np.concatenate(each))


@pytest.mark.parametrize(
    ("name", "rate", "window"), [("sentences", 16000, 400), ("prompts", 16000, 400), ("sentences", 11025, 275)]
)
def test_linear_statistics_are_those_of_double_precision(speech, tmp_path, name, rate, window):
    files = recordings(name)
    options = ["--specgram-type", "linear", "--sample-rate", rate, "--num-workers", 1]
    speech("cmvn", "--manifest", write_manifest(tmp_path / "m", files), "--output", "s.npz", *options)
    each = [spectrogram(levelled(file, rate), rate, window, rate // 100) for file in files]
    assert_agrees("s.npz", np.concatenate(each))


def test_each_frame_is_kaldis_despite_an_offset_from_zero():
    samples = soundfile.read(sentences()[0], dtype="float32")[0] / 2 + 0.25
    ours = Featurizer(FeatureOptions(use_db_normalization=False).features()).compute(samples)
    np.testing.assert_allclose(ours, kaldi(samples, "fbank", 80, 16000), atol=0.01)


def test_the_second_difference_is_the_slope_of_the_first():
    samples = soundfile.read(sentences()[0], dtype="float32")[0]
    plain, first, second = np.hsplit(Featurizer(FeatureOptions(delta_delta=True).features()).compute(samples), 3)
    np.testing.assert_array_equal(plain, Featurizer(FeatureOptions().features()).compute(samples))
    for values, slopes in ((plain, first), (first, second)):
        for frame in (0, 1, 50, len(values) - 1):
            around = values[np.clip(np.arange(frame - 2, frame + 3), 0, len(values) - 1)]
            np.testing.assert_allclose(slopes[frame], np.polyfit(range(5), around, 1)[0], atol=1e-4)


ODD = {
    "silent": np.zeros(4000),
    "constant": np.full(4000, 0.5),
    "clipped": np.sign(np.sin(np.arange(4000) / 9)),
    "click": np.eye(1, 4000, 2000)[0],
    "one frame": np.sin(np.arange(400)),
}


@pytest.mark.parametrize("kind", ["fbank", "mfcc", "linear"])
@pytest.mark.parametrize("name", ODD)
def test_odd_audio_gives_finite_statistics(speech, tmp_path, kind, name):
    for file, samples in {"odd.wav": ODD[name], "empty.wav": np.zeros(0), "short.wav": np.ones(399) / 2}.items():
        soundfile.write(file, samples, 16000)
    write_manifest(tmp_path / "m", ["odd.wav", "empty.wav", "short.wav"])
    options = ["--manifest", "m", "--specgram-type", kind, "--delta-delta", "--num-workers", 1]
    said = speech("cmvn", *options, "--output", "s.npz")
    speech("cmvn", *options, "--output", "s.json")
    arrays, record = np.load("s.npz"), json.loads((tmp_path / "s.json").read_text())
    assert np.isfinite([arrays["mean"], 1 / arrays["std"]]).all()
    assert np.isfinite([record["mean_stat"], record["var_stat"]]).all()
    assert record["frame_num"] == 1 + (len(ODD[name]) - 400) // 160
    assert "m:2: empty.wav is shorter than a window" in said and "m:3: short.wav is shorter" in said


@pytest.mark.parametrize("kind", ["fbank", "mfcc"])
def test_silence_gives_kaldis_floor(kind):
    ours = Featurizer(FeatureOptions(kind, 13).features()).compute(np.zeros(800, np.float32))
    np.testing.assert_allclose(ours, kaldi(np.zeros(800), kind, 13, 16000), atol=1e-3)


@pytest.mark.parametrize("kind", ["fbank", "mfcc", "linear"])
def test_silence_that_is_only_nearly_zero_gives_finite_features(kind):
    samples = np.eye(1, 800, 300, np.float32)[0] * np.float32(1e-40)
    assert np.isfinite(Featurizer(FeatureOptions(kind, 13).features()).compute(samples)).all()
