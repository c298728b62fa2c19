import os

import pytest

from paddlecrew_trainer.speech.audio.decode import read_duration
from paddlecrew_trainer.speech.manifest.reader import read_manifest
from tests.speech.recordings import write_manifest, write_noise

PACK = ["pack", "--out-tar", "out/a.tar", "--out-manifest", "out/m", "--manifest"]


def seconds(manifest):
    return [read_duration(entry) for entry in read_manifest(manifest)]


@pytest.fixture(params=["kaldi", "wenet"])
def manifest(request, tmp_path):
    folder = tmp_path / "data/train"
    write_manifest(folder / "data.list", [{"key": key, "wav": f"wav/{key}.wav", "txt": "a"} for key in "12"])
    (folder / "wav.scp").write_text("1 wav/1.wav\n2 flac -c -d -s wav/2.wav |\n")
    (folder / "text").write_text("1 a\n2 a\n")
    return "data/train" if request.param == "kaldi" else "data/train/data.list"


@pytest.mark.parametrize("start", [".", "data/train"])
def test_paths_start_at_the_working_folder_or_at_the_manifests(speech, tmp_path, manifest, start):
    for number in (1, 2):
        write_noise(tmp_path / start / f"wav/{number}.wav", number / 10)
    speech(*PACK, manifest)
    assert seconds(tmp_path / "out/m") == [0.1, 0.2]


def test_a_path_that_fits_both_is_refused_unless_it_is_one_file(speech, tmp_path, manifest):
    for name in ("wav/1.wav", "wav/2.wav", "data/train/wav/1.wav"):
        write_noise(tmp_path / name)
    said = speech(*PACK, manifest, fails=True)
    assert f":1: the relative path wav/1.wav could be {tmp_path}/data/train/wav/1.wav or {tmp_path}/wav/1.wav" in said
    speech("vocab", "--manifest", manifest, "--output", "vocab.txt")
    os.rename("data/train/wav", "gone")
    os.symlink(tmp_path / "wav", "data/train/wav")
    speech(*PACK, manifest)


def test_a_missing_file_is_not_taken_from_the_other_folder(speech, tmp_path, manifest):
    assert f"start at data/train or at the working folder, {tmp_path}" in speech(*PACK, manifest, fails=True)
    write_noise(tmp_path / "data/train/wav/1.wav")
    write_noise(tmp_path / "wav/2.wav")
    said = speech(*PACK, manifest, fails=True)
    assert "data/train/wav/2.wav: No such file or directory (relative paths start at data/train, as that of" in said


def test_a_packed_manifest_always_means_the_tar_beside_it(speech, tmp_path):
    speech(*PACK, write_manifest(tmp_path / "m", [write_noise(tmp_path / "a.wav")]))
    (tmp_path / "a.tar").touch()
    assert seconds(tmp_path / "out/m") == [0.2]


def test_kaldis_files_are_found_in_any_letter_case(tmp_path):
    write_noise(tmp_path / "a.wav")
    for name, text in {"WAV.SCP": "r a.wav", "Text": "u a", "Segments": "u r 0 0.1"}.items():
        (tmp_path / name).write_text(text)
    assert seconds(tmp_path) == seconds(tmp_path / "WAV.SCP") == [0.1]
