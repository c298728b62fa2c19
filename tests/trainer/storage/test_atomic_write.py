"""The commands that write into a folder of the user's replace only what they wrote."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from paddlecrew_trainer.digits import write_digits
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.scenes import write_scenes
from paddlecrew_trainer.speech.main import main as speech
from paddlecrew_trainer.speech.output_files import output_file
from tests.speech.recordings import write_manifest, write_noise


def test_the_digits_neither_replace_nor_hide_another_data_set(tmp_path, monkeypatch):
    rows = np.zeros((5, 785), np.uint8)
    monkeypatch.setattr("numpy.loadtxt", lambda *_, **__: rows)
    for _ in range(2):
        write_digits(tmp_path / "ours")
    for name in ("t10k-labels-idx1-ubyte", "train-images-idx3-ubyte.gz"):
        (folder := tmp_path / name).mkdir()
        (folder / name).write_text("mine")
        with pytest.raises(TrainerError, match=name):
            write_digits(folder)
        assert [file.read_text() for file in folder.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["annotations/instances_val.json", "train/000001.jpg"])
def test_scenes_keep_a_users_data_set(digits, tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("{}")
    with pytest.raises(TrainerError, match=name):
        write_scenes(digits, tmp_path, 1, 1)
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["{}"]


def test_scenes_can_grow_until_the_user_edits_them(digits, tmp_path):
    write_scenes(digits, tmp_path, 1, 1)
    write_scenes(digits, tmp_path, 2, 1)
    document = json.loads((file := tmp_path / "annotations/instances_train.json").read_text())
    assert len(document["images"]) == 2
    document["annotations"][0]["iscrowd"] = 1
    file.write_text(json.dumps(document))
    with pytest.raises(TrainerError, match="instances_train"):
        write_scenes(digits, tmp_path, 2, 1)


@pytest.mark.slow
def test_a_drawing_replaces_only_a_drawing(tmp_path):
    from paddlecrew_trainer.recipes.ssd.predict import _save

    red, blue, target = Image.new("RGB", (4, 4), "red"), Image.new("RGB", (4, 4), "blue"), tmp_path / "a.jpg.png"
    red.save(target)
    with pytest.raises(TrainerError, match="is not what this command writes"):
        _save(blue, target)
    _save(red, target)
    _save(blue, target)
    assert Image.open(target).tobytes() == blue.tobytes()


def test_the_speech_commands_replace_their_own_kinds_of_file_and_no_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path / "m", [{"wav": write_noise(tmp_path / "a.wav").name, "txt": "é 猫"}])
    for command in (
        "pack --out-tar ours/a.tar --out-manifest ours/m",
        "vocab --output ours/new",
        "vocab --output ours/old --form 2017",
        "cmvn --output ours/s.json --num-workers 1",
        "cmvn --output ours/s.npz --num-workers 1",
    ):
        assert speech([*command.split(), "--manifest", "m"]) == 0
    for file in list((tmp_path / "ours").iterdir()):
        with output_file(file) as temp:
            temp.write_text("new")
        assert file.read_text() == "new"
    (tmp_path / "notes").write_text("my notes\n")
    np.savez(tmp_path / "s.npz", mean=[0], std=[1])
    for name in ("m", "a.wav", "notes", "s.npz", shutil.make_archive("corpus", "tar", "ours")):
        with pytest.raises(TrainerError, match="is not what this command writes"), output_file(tmp_path / name):
            pass
