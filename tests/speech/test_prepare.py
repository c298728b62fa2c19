import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from paddlecrew_trainer.data.cache import cached_file
from paddlecrew_trainer.main import main
from paddlecrew_trainer.speech.features.settings import FeatureOptions
from tests.speech.recordings import write_manifest, write_noise

PREPARE = ["deepspeech2", "--only-create-dataset", "--data=m", "--vocab=vocab.txt", "--cmvn=s.json"]


@pytest.fixture(autouse=True)
def _manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path / "m", [write_noise(tmp_path / "a.wav")])


def test_twenty_at_once_build_each_file_once_and_all_find_it_whole(tmp_path):
    program = f"""
import multiprocessing, sys
import paddlecrew_trainer.recipes.deepspeech2.prepare
from paddlecrew_trainer.main import main

def job():
    together.wait()
    sys.exit(main({PREPARE}) or "paddle" in sys.modules)

context = multiprocessing.get_context("fork")
together, jobs = context.Barrier(20), [context.Process(target=job) for _ in range(20)]
for each in jobs:
    each.start()
sys.exit(any([each.join() or each.exitcode for each in jobs]))
"""
    said = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert said.count("building vocab.txt") == said.count("building s.json") == 1


def test_what_is_stale_is_made_anew_and_nothing_else(tmp_path):
    def prepare(*options):
        before = {name: os.stat(name).st_ino for name in ("vocab.txt", "s.json")}
        assert main([*PREPARE, *options]) == 0
        return [name for name, inode in before.items() if os.stat(name).st_ino != inode]

    assert main(PREPARE) == 0
    assert prepare() == []
    write_noise(tmp_path / "a.wav", seconds=1)
    assert prepare() == ["s.json"]
    assert json.loads((tmp_path / "s.json").read_text())["frame_num"] == 98
    write_manifest(tmp_path / "m", [{"wav": "a.wav", "txt": "xyz"}])
    assert prepare() == ["vocab.txt", "s.json"]
    assert prepare("--feat-dim=40") == ["s.json"]


def test_statistics_from_before_streamed_wavs_were_read_right_are_made_anew(tmp_path):
    sources, features = [Path("m"), tmp_path / "a.wav"], FeatureOptions().features().to_json()
    cached_file(Path("s.json"), sources, features, lambda path: path.write_text("misread"))
    assert main(PREPARE) == 0
    assert json.loads((tmp_path / "s.json").read_text())["frame_num"] == 18


def test_a_file_of_the_users_that_does_not_fit_is_refused_and_kept(tmp_path, capsys):
    (tmp_path / "vocab.txt").write_text("b\n")
    assert main(PREPARE) == 1
    assert "vocab.txt lacks 1 of the transcripts' characters ('a')" in capsys.readouterr().err
    assert (tmp_path / "vocab.txt").read_text() == "b\n"


@pytest.mark.parametrize("name", ["s.json", "s.npz"])
def test_the_users_statistics_are_pointed_out_once_the_data_has_changed(speech, tmp_path, capsys, name):
    speech("cmvn", "--manifest", "m", "--output", name)
    assert main([*PREPARE, f"--cmvn={name}"]) == 0 and "other data" not in capsys.readouterr().out
    write_noise(tmp_path / "a.wav", seconds=1)
    assert main([*PREPARE, f"--cmvn={name}"]) == 0
    assert f"{name} counts 18 frames and the data has 98" in capsys.readouterr().out


def test_a_bad_entry_of_the_held_out_set_is_refused(tmp_path, capsys):
    write_manifest(tmp_path / "dev", ["gone.wav"])
    assert main([*PREPARE, "--held-out=dev"]) == 1
    assert "dev:1: gone.wav: No such file" in capsys.readouterr().err
