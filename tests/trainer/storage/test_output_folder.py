"""What a run does with the things that it finds in its output folder."""

import contextlib
import shutil

import pytest

from paddlecrew_trainer.storage.output_folder import OutputFolder

pytestmark = pytest.mark.slow

TALLY = ("tally", "--optimizer", "sgd", "--passes")


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        "model",
        "model/net.py",
        "model/model.json",
        "model/weights.pdparams",
        "checkpoints",
        "checkpoints/step-000000004",
        "checkpoints/step-000000004/model.pt",
    ],
)
def test_what_is_in_the_way_is_refused_before_training_and_kept(train, tmp_path, name):
    plant(tmp_path / "alone", name)
    outcome = train("tally")
    assert (len(outcome.lines), outcome.error["reason"]) == (1, "OutputOccupied")
    assert contents(outcome.output) == {outcome.output / name: b"mine"}


def test_strays_stay_and_hinder_nothing(train, tmp_path):
    strays = [
        *(f"{folder}.DS_Store" for folder in ("", "model/", "checkpoints/", "checkpoints/step-000000004/")),
        *("curves", "checkpoints/step-foo/a", ".staging-x-y/claim", ".staging-1-b", ".staging-0-0123abcd/notes"),
    ]
    plant(tmp_path / "alone", *strays)
    assert train(*TALLY, 3).weights["dense"][0] == 3
    assert {(tmp_path / "alone" / name).read_text() for name in strays} == {"mine"}


@pytest.mark.parametrize("has_inventory", [True, False])
def test_an_export_replaces_only_the_trainers_files_also_on_smb(train, smb, has_inventory):
    model = train(*TALLY, 1).output / "model"
    if not has_inventory:
        (model / ".inventory.json").unlink()
    plant(model, "README.md", "onnx/model.onnx")
    with (model / "README.md").open():
        assert train(*TALLY, 2).weights["dense"][0] == 2
    assert (model / "README.md").read_text() == (model / "onnx/model.onnx").read_text() == "mine"


def test_a_model_that_the_user_has_edited_or_linked_is_not_replaced(train, tmp_path):
    model = train(*TALLY, 1).output / "model"
    (tmp_path / "other").mkdir()
    (tmp_path / "other/model").symlink_to(shutil.copytree(model, tmp_path / "best"))
    assert "is a link" in train("tally", output="other").error["message"]
    plant(model, "weights.pdparams")
    assert "weights.pdparams was not written by the trainer, or has been changed" in train(*TALLY, 2).error["message"]
    assert (model / "weights.pdparams").read_text() == "mine"


def test_a_folder_that_the_user_makes_during_the_run_is_kept(train, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.trainer.probes.Tally.metrics", lambda *_: plant(tmp_path, "alone/model/net.py") or {})
    assert train(*TALLY, 1).error["reason"] == "OutputOccupied"
    assert contents(tmp_path / "alone/model") == {tmp_path / "alone/model/net.py": b"mine"}


def test_the_jobs_uid_decides_whether_a_run_may_take_over(train, tmp_path, monkeypatch):
    with contextlib.closing(OutputFolder(tmp_path / "alone", 2, "first")):
        assert train("tally").error["reason"] == "OutputInUse"
        monkeypatch.setenv("PADDLECREW_JOB_UID", "first")
        assert train("tally").error["reason"] == "Superseded"
        monkeypatch.setenv("PADDLECREW_JOB_UID", "second")
        assert train(*TALLY, 1).code == 0
