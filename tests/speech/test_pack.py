import json
import os
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.audio.decode import read_samples
from paddlecrew_trainer.speech.manifest.reader import read_manifest
from paddlecrew_trainer.speech.prompts import write_prompts
from tests.speech.recordings import ROOT, write_manifest, write_noise

NAMES = ["a/1.wav", "b/1.wav", "c/1.flac", "we#ird name.wav", "语音" * 30 + ".wav"]


@pytest.fixture
def manifest(tmp_path):
    for seed, name in enumerate(NAMES):
        write_noise(tmp_path / "in" / name, seed=seed)
    records = [{"key": name, "wav": name, "txt": f"text {number}"} for number, name in enumerate(NAMES)]
    return write_manifest(tmp_path / "in/m", [*records, records[0] | {"offset": 0.05, "duration": 0.1}])


def contents(manifest):
    return [(entry.text, entry.extras, read_samples(entry, 16000)) for entry in read_manifest(manifest)]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("options", "tars"),
    [
        (["out/tars/a.tar"], ["a.tar"]),
        (["out/tars/a.tar", "--shards", 2], ["a-00000-of-00002.tar", "a-00001-of-00002.tar"]),
        (["out/tars", "--shards", 2], ["part-00000-of-00002.tar", "part-00001-of-00002.tar"]),
    ],
)
def test_the_packed_set_is_the_same_after_a_move(speech, tmp_path, manifest, options, tars):
    expected = contents(manifest)
    speech("pack", "--manifest", manifest, "--out-manifest", "out/m", "--out-tar", *options)
    shutil.rmtree("in")
    os.rename("out", "moved")
    np.testing.assert_equal(contents(tmp_path / "moved/m"), expected)
    assert sorted(os.listdir("moved/tars")) == tars
    listed = [subprocess.check_output(["tar", "tf", f"moved/tars/{tar}"]).splitlines() for tar in tars]
    assert len({name for names in listed for name in names}) == sum(map(len, listed)) == len(NAMES)
    assert min(map(len, listed)) >= 2


def test_the_same_audio_gives_the_same_bytes_and_touches_nothing(speech, tmp_path, manifest):
    speech("pack", "--manifest", manifest, "--out-tar", "one/a.tar", "--out-manifest", "one/m")
    shutil.copytree("in", "elsewhere", copy_function=shutil.copyfile)
    os.utime("elsewhere/a/1.wav", (1, 1))
    speech("pack", "--manifest_path", "elsewhere/m", "--out_tar_path", "two/a.tar", "--out_manifest_path", "two/m")
    assert files(tmp_path / "one") == files(tmp_path / "two")
    os.utime("one/a.tar", (1, 1))
    speech("pack", "--manifest", manifest, "--out-tar", "one/a.tar", "--out-manifest", "one/m")
    assert os.stat("one/a.tar").st_mtime == 1


def test_a_tar_that_was_rebuilt_in_another_order_is_still_read_right(speech, tmp_path, manifest):
    speech("pack", "--manifest", manifest, "--out-tar", "a.tar", "--out-manifest", "m")
    with tarfile.open("a.tar") as old, tarfile.open("b.tar", "w") as new:
        for member in sorted(old, key=lambda member: not member.name.startswith("00000001")):
            new.addfile(member, old.extractfile(member))
    os.rename("b.tar", "a.tar")
    np.testing.assert_equal(contents(tmp_path / "m"), contents(manifest))


def test_a_member_is_found_without_a_search_through_the_tar(speech, tmp_path, manifest):
    speech("pack", "--manifest", manifest, "--out-tar", "a.tar", "--out-manifest", "m")
    with open("a.tar", "r+b") as archive:
        archive.write(b"?" * 512)
    *_, last, _ = read_manifest(tmp_path / "m")
    np.testing.assert_equal(read_samples(last, 16000), contents(manifest)[-2][2])


def test_a_packed_set_can_be_packed_anew_and_has_true_durations(speech, tmp_path, manifest):
    speech("pack", "--manifest", manifest, "--out-tar", "a.tar", "--out-manifest", "m")
    speech("pack", "--manifest", "m", "--out-tar", "shards", "--out-manifest", "n", "--shards", 5)
    np.testing.assert_equal(contents(tmp_path / "n"), contents(manifest))
    assert [json.loads(line)["duration"] for line in (tmp_path / "n").read_bytes().splitlines()] == [0.2] * 5 + [0.1]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--out-tar", "b.tar", "--out-manifest", "m"], "m is one of the inputs"),
        (["--out-tar", "a.tar", "--out-manifest", "n"], "a.tar is one of the inputs"),
        (["--out-tar", "b.tar", "--out-manifest", "b.tar"], "both a tar and the manifest"),
        (["--out-tar", "b.tar.gz", "--out-manifest", "n"], "compressed"),
        (["--out-tar", "b.tar", "--out-manifest", "n", "--shards", 6], "5 files cannot fill 6 shards"),
    ],
)
def test_what_cannot_work_is_refused_and_loses_nothing(speech, tmp_path, manifest, monkeypatch, options, problem):
    speech("pack", "--manifest", manifest, "--out-tar", "out/a.tar", "--out-manifest", "out/m")
    monkeypatch.chdir("out")
    before = files(tmp_path / "out")
    assert problem in speech("pack", "--manifest", "m", *options, fails=True)
    assert files(tmp_path / "out") == before


def test_a_manifest_finds_nothing_in_another_sets_tar_with_the_same_names(speech, tmp_path):
    for seed, name in enumerate(["dev", "train"]):
        listing = write_manifest(tmp_path / name / "m", [write_noise(tmp_path / name / "1.wav", seed=seed)])
        speech("pack", "--manifest", listing, "--out-tar", "out/a.tar", "--out-manifest", f"out/{name}")
    assert "the tar has no such member" in speech("cmvn", "--manifest", "out/dev", "--output", "s", fails=True)


@pytest.mark.parametrize("tar", [["out"], ["out/part.tar", "--shards", 1]])
def test_a_shard_is_replaced_only_for_the_manifest_that_it_was_packed_for(speech, tmp_path, tar):
    def pack(seed, name, **outcome):
        listing = write_manifest(tmp_path / "m", [write_noise(tmp_path / "1.wav", seed=seed)])
        return speech("pack", "--manifest", listing, "--out-manifest", f"out/{name}", "--out-tar", *tar, **outcome)

    pack(0, "dev")
    os.remove("out/dev")  # As after a crash.
    pack(0, "dev")
    pack(1, "dev")
    before = files(tmp_path / "out")
    assert "part-00000-of-00001.tar exists, and was not packed for out/train" in pack(2, "train", fails=True)
    assert files(tmp_path / "out") == before

    with tarfile.open(shard := tmp_path / "out/part-00000-of-00001.tar", "w") as archive:
        archive.add("1.wav")
    write_manifest(tmp_path / "out/dev", [f"tar:{shard.name}#1.wav"])
    assert "was not packed for" in pack(1, "dev", fails=True)
    shard.write_text("no tar")
    assert "was not packed for" in pack(1, "dev", fails=True)


def test_the_prompts_replace_no_manifest_of_the_users(tmp_path):
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(TrainerError, match=r"train\.jsonl exists"):
        write_prompts(ROOT, tmp_path)
    assert files(tmp_path) == {"train.jsonl": b"mine"}


def test_a_duration_that_may_mean_the_start_of_a_file_is_refused(speech, tmp_path):
    write_noise(tmp_path / "a.wav", seconds=3.4)
    fields = [{"duration": 3}, {"duration": 1.5}, {"duration": 1.5, "offset": 0}, {"duration": 0}]
    write_manifest(tmp_path / "m", [{"wav": "a.wav", "txt": "a"} | each for each in fields])
    for command in (["cmvn", "--output", "o"], ["pack", "--out-tar", "a.tar", "--out-manifest", "n"]):
        said = speech(*command, "--manifest", "m", fails=True)
        assert "error: m:2: a.wav: the file has 3.4 s and its duration says 1.5 s" in said
