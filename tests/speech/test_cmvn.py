import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.features.cmvn import read_statistics
from paddlecrew_trainer.speech.features.settings import FeatureOptions
from tests.speech.recordings import sentences, short_prompts, write_manifest

USUAL = FeatureOptions().features()


@pytest.fixture
def cmvn(speech, tmp_path):
    write_manifest(tmp_path / "m", sentences())

    def run(*options, output="s.json"):
        speech("cmvn", "--manifest", "m", "--output", output, "--num-workers", 1, *options)
        return tmp_path / output

    return run


def test_any_number_of_workers_gives_the_same_bytes_without_paddle(tmp_path):
    write_manifest(tmp_path / "m", short_prompts(150))
    program = """
import sys
from paddlecrew_trainer.speech.main import main
for workers in "123":
    main(["cmvn", "--manifest", "m", "--output", workers, "--num-workers", workers])
main(["pack", "--manifest", "m", "--out-tar", "a.tar", "--out-manifest", "packed"])
main(["cmvn", "--manifest", "packed", "--output", "4"])
assert "paddle" not in sys.modules
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert len({(tmp_path / name).read_bytes() for name in "1234"}) == 1
    assert "150 of 150 utterances" in ran.stderr


def test_both_files_hold_the_same_statistics_and_the_settings(cmvn):
    as_json, as_arrays = cmvn(), cmvn(output="s.npz")
    np.testing.assert_equal(read_statistics(as_json, USUAL), read_statistics(as_arrays, USUAL))
    usual = {"specgram_type": "fbank", "feat_dim": 80, "delta_delta": False, "window_ms": 25, "stride_ms": 10}
    usual |= {"sample_rate": 16000, "target_db": -20}
    assert json.loads(as_json.read_text())["settings"] == json.loads(str(np.load(as_arrays)["settings"])) == usual


def test_a_sample_follows_from_the_seed(cmvn):
    first, again, other = (cmvn("--num-samples", 3, "--seed", seed).read_text() for seed in (1, 1, 2))
    assert first == again != other
    assert cmvn("--num-samples", 99).read_text() == cmvn().read_text()


def test_upstreams_command_line_works(speech, cmvn, tmp_path):
    upstream = "--manifest_path=m --output_path=u.json --spectrum_type=mfcc --feat_dim=13 --delta_delta=true "
    upstream += "--stride_ms=10 --window_ms=20 --sample_rate=8000 --use_dB_normalization=True --target_dB=-25 "
    speech("cmvn", *upstream.split(), "--num_samples=-1", "--num_workers=0")
    ours = "--specgram-type mfcc --delta-delta --window-ms 20 --sample-rate 8000 --target-db -25"
    assert (tmp_path / "u.json").read_text() == cmvn(*ours.split()).read_text()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--specgram-type mfcc --feat-dim 80", "--feat-dim can be 23 at most"),
        ("--feat-dim 200", "some would be empty"),
        ("--stride-ms 30", "--stride-ms must be"),
        ("--window-ms 0.025", "--window-ms must be"),
        ("--sample-rate 16", "--sample-rate must be"),
        ("--target-db nan", "--target-db must be"),
        ("--num-samples 0", "--num-samples must be"),
        ("--output m", "m is one of the inputs"),
        ("--output .", "is a folder"),
    ],
)
def test_settings_that_cannot_work_are_refused(speech, cmvn, options, problem):
    assert problem in speech("cmvn", "--manifest", "m", "--output", "s", *options.split(), fails=True)


@pytest.mark.parametrize(
    ("samples", "problem"), [([0.1] * 399, "as long as a window"), ([np.nan] * 999, "not numbers")]
)
def test_audio_that_gives_no_statistics_leaves_the_old_ones(speech, cmvn, tmp_path, samples, problem):
    old = cmvn().read_bytes()
    soundfile.write("a.wav", samples, 16000, "FLOAT")
    write_manifest(tmp_path / "m", ["a.wav"])
    assert problem in speech("cmvn", "--manifest", "m", "--output", "s.json", fails=True)
    assert (tmp_path / "s.json").read_bytes() == old


def test_upstreams_json_in_a_file_named_npz_is_read(tmp_path):
    (tmp_path / "s.npz").write_text(json.dumps({"mean_stat": [20] * 80, "var_stat": [130] * 80, "frame_num": 10}))
    np.testing.assert_equal(tuple(read_statistics(tmp_path / "s.npz", USUAL)), ([2] * 80, [3] * 80))


@pytest.mark.parametrize(
    "content",
    [
        "import argparse\nprint('mean_std')\n",
        "",
        "[1, 2]",
        "PK\x03\x04 and no more",
        {"mean_stat": [1] * 80, "var_stat": [1] * 79, "frame_num": 1},
        {"mean_stat": [0] * 80, "var_stat": [0] * 80, "frame_num": 0},
        {"mean_stat": [float("nan")] * 80, "var_stat": [1] * 80, "frame_num": 9},
        {"mean_stat": [90] * 80, "var_stat": [4] * 80, "frame_num": 9},
    ],
)
def test_what_is_not_statistics_is_refused(tmp_path, content):
    (tmp_path / "s.npz").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(TrainerError, match="does not hold statistics"):
        read_statistics(tmp_path / "s.npz", USUAL)


def test_statistics_that_unpack_to_more_than_the_limit_are_refused(tmp_path):
    np.savez_compressed(tmp_path / "s.npz", mean=np.zeros(2**21), std=np.ones(2**21))
    with pytest.raises(TrainerError, match="of up to 16 MiB"):
        read_statistics(tmp_path / "s.npz", USUAL)


def test_statistics_of_other_settings_are_refused(cmvn, tmp_path):
    with pytest.raises(TrainerError, match=r"--window-ms 32\.0 where this run has 25\.0"):
        read_statistics(cmvn("--window-ms", 32, output="s.npz"), USUAL)
    np.savez("old.npz", mean=np.zeros((161, 1)), std=np.ones((161, 1)))
    with pytest.raises(TrainerError, match="161 features a frame where this run has 80"):
        read_statistics(tmp_path / "old.npz", USUAL)
