import errno
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint.store import Checkpoints, read_checkpoint
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.storage.output_folder import OutputFolder
from tests.trainer.conftest import FORMAT_1


@pytest.fixture
def start(tmp_path):
    outputs = []

    def start(attempt=0, run=None):
        outputs.append(OutputFolder(tmp_path, attempt, "job"))
        return Checkpoints(outputs[-1], run or {})

    yield start
    for output in outputs:
        output.close()


def save(checkpoints, step, meanwhile=lambda temp: None):
    checkpoints.save(step, 0.5, {"weight": np.array([step])}, meanwhile)


def steps_in(folder):
    return sorted(int(path.name.removeprefix("step-")) for path in (folder / "checkpoints").iterdir())


def test_the_two_newest_are_kept_and_the_newest_is_resumed(start, tmp_path):
    checkpoints = start()
    assert checkpoints.latest() is None
    for step in (8, 9, 10):
        save(checkpoints, step)
    assert steps_in(tmp_path) == [9, 10]
    assert start(1).latest().read_state()["weight"] == 10


def test_a_kill_in_the_middle_of_a_save_loses_only_that_save(start, tmp_path):
    script = """if True:
        import os, pathlib, signal, sys
        from paddlecrew_trainer.checkpoint.store import Checkpoints
        from paddlecrew_trainer.storage.output_folder import OutputFolder
        checkpoints = Checkpoints(OutputFolder(pathlib.Path(sys.argv[1]), 3), {})
        checkpoints.save(1, 0.5, {}, lambda draft: None)
        checkpoints.save(2, 0.5, {}, lambda draft: os.kill(os.getpid(), signal.SIGKILL))
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    # A new job with the same folder counts its attempts from 0 again.
    assert start(0).latest().step == 1
    assert not list(tmp_path.rglob("step-000000002"))


def test_an_older_attempt_that_lives_on_can_neither_add_nor_prune(start, tmp_path):
    old = start(0)
    save(old, 1)
    save(start(1), 2)
    with pytest.raises(TrainerError, match="a newer run has taken over"):
        save(old, 50)
    assert steps_in(tmp_path) == [1, 2]


def test_a_save_in_flight_is_void_once_a_newer_attempt_starts(start, tmp_path):
    def overtaken(temp):
        save(start(1), 1)
        (temp / "tables").mkdir(parents=True)  # As a pserver of the older attempt would.

    with pytest.raises(TrainerError, match="a newer run has taken over"):
        save(start(0), 50, overtaken)
    assert steps_in(tmp_path) == [1]


def test_an_older_attempt_that_starts_late_yields_to_the_newer(start, tmp_path):
    new = start(1)
    with pytest.raises(TrainerError, match="a newer run has taken over"):
        start(0)
    save(new, 1)
    assert steps_in(tmp_path) == [1]


@pytest.mark.parametrize("file", ["state.npz", "checkpoint.json"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(start, tmp_path, file):
    checkpoints = start()
    save(checkpoints, 1)
    save(checkpoints, 2)
    (tmp_path / "checkpoints/step-000000002" / file).write_bytes(b"PK")
    assert checkpoints.latest().step == 1
    assert steps_in(tmp_path) == [1]
    assert next(tmp_path.glob(f"damaged-step-000000002-*/{file}")).read_bytes() == b"PK"


def test_any_one_changed_character_of_the_manifest_is_damage(start, tmp_path):
    save(start(run={"--seed": 0}), 48)
    manifest = tmp_path / "checkpoints/step-000000048/checkpoint.json"
    whole = manifest.read_bytes()
    assert read_checkpoint(manifest.parent)
    for at in (at for at, byte in enumerate(whole) if chr(byte).isalnum()):
        manifest.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        assert read_checkpoint(manifest.parent) is None, manifest.read_text()


def test_a_stored_checkpoint_with_no_checksum_must_have_the_step_of_its_name(tmp_path):
    for name, is_whole in (("step-000000004", True), ("best", True), ("step-000000005", False)):
        assert bool(read_checkpoint(shutil.copytree(FORMAT_1 / "collective", tmp_path / name))) == is_whole


def test_pruning_leaves_all_that_the_user_added_edited_or_linked(start, tmp_path):
    checkpoints, folder = start(), tmp_path / "checkpoints"
    save(checkpoints, 3, lambda temp: (temp / "words.txt").write_text("ours"))
    (folder / "step-000000001").mkdir()
    mine = ["step-000000001/model.pt", "step-000000003/notes", "step-000000003/words.txt", "step-000000002", "step-foo"]
    for name in mine:
        (folder / name).write_text("mine")
    (folder / "step-000000004").symlink_to(shutil.copytree(FORMAT_1 / "collective", tmp_path / "linked"))
    for step in (5, 6, 7):
        save(checkpoints, step)
    assert [(folder / name).read_text() for name in mine] == ["mine"] * 5
    assert sorted(path.parent.name[-1] for path in folder.glob("*/state.npz")) == ["4", "6", "7"]


def test_training_never_starts_again_silently_when_all_are_damaged(start, tmp_path):
    checkpoints = start()
    save(checkpoints, 1)
    (tmp_path / "checkpoints/step-000000001/state.npz").unlink()
    with pytest.raises(TrainerError, match=r"every checkpoint .* is damaged"):
        checkpoints.latest()


def test_another_format_is_refused_and_left_alone(start, tmp_path):
    checkpoints = start()
    save(checkpoints, 1)
    save(checkpoints, 2)
    (tmp_path / "checkpoints/step-000000002/checkpoint.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(TrainerError, match="has format 3 and this trainer reads formats up to 2"):
        checkpoints.latest()
    assert steps_in(tmp_path) == [1, 2]


def test_a_checkpoint_of_other_settings_is_refused_by_name(start):
    save(start(run={"--batch-size": 256}), 1)
    with pytest.raises(TrainerError, match="trained with --batch-size 256, and this run has 64"):
        start(1, run={"--batch-size": 64}).latest()


def test_a_full_disk_is_named(start):
    def fill(temp):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(TrainerError) as caught:
        save(start(), 1, fill)
    assert caught.value.reason == "DiskFull"


def test_an_output_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TrainerError, match=r"cannot write to .*file/run"):
        OutputFolder(tmp_path / "file/run", 0)
