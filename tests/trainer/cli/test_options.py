import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.listing import COUNT, option
from paddlecrew_trainer.main import main
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.settings import read_placement


def parse(*options, **environ):
    return parse_settings(["mnist", "--data", "digits", *options], environ, RECIPES)


def test_the_job_gives_the_defaults_and_options_override_them():
    job = {"PASSES": "7", "OUTPUT_DIR": "/data/run"}
    settings = parse(**job)
    assert (settings.passes, settings.output, settings.batch_size) == (7, Path("/data/run"), 256)
    settings = parse("--passes", "2", "--output", "/elsewhere", **job)
    assert (settings.passes, settings.output) == (2, Path("/elsewhere"))


@dataclass(frozen=True)
class Own:
    head_count: int = option(2, "100% our own", type=COUNT)


def test_a_recipe_has_options_defaults_and_spellings_of_its_own():
    recipes = {"own": replace(RECIPES["mnist"], options=Own, schedule="cosine", aliases={"--lr": "--learning-rate"})}
    settings = parse_settings(["own", "--data=x", "--head_count=3", "--lr=0.5", "--only_create_dataset=1"], {}, recipes)
    assert (settings.own, settings.schedule, settings.learning_rate) == (Own(3), "cosine", 0.5)
    assert settings.only_create_dataset
    assert not parse("--only_create_dataset=False").only_create_dataset


@pytest.mark.parametrize(
    "bad",
    [
        "--start-passes=1",
        "--momentum=1",
        "--batch-size=0",
        "--passes=1.5",
        "--learning-rate=nan",
        "--weight-decay=-1",
        "--seed=-1",
        "--pass=3",
    ],
)
def test_a_bad_option_is_a_diagnosis_that_no_retry_cures(bad, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLECREW_PROGRESS", str(tmp_path / "progress"))
    assert main(["mnist", "--data", "digits", bad]) == 1
    error = json.loads((tmp_path / "progress").read_text())["error"]
    assert (error["reason"], error["retry"]) == ("BadArguments", False)
    assert bad.partition("=")[0] in error["message"]


def test_help_does_not_import_paddle():
    script = "from paddlecrew_trainer.main import main; main(['mnist', '--help'])"
    result = subprocess.run([sys.executable, "-X", "importtime", "-c", script], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--batch-size" in result.stdout
    assert "argparse" in imported
    assert "paddle" not in imported


def test_a_rank_that_is_given_several_gpus_uses_the_first():
    assert read_placement({"FLAGS_selected_gpus": "2,3"}).gpu == 2
    assert read_placement({}).gpu is None


def test_a_variable_that_is_no_number_is_named():
    with pytest.raises(TrainerError, match="PADDLE_TRAINERS_NUM"):
        read_placement({"PADDLE_TRAINERS_NUM": "two"})


def test_a_folder_of_another_user_is_named_without_a_traceback(tmp_path, monkeypatch, capsys):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "is_dir", refuse)
        code = main(["ssd", "--only-create-dataset", "--data", str(tmp_path), "--output", str(tmp_path / "out")])
    assert code == 1 and f"cannot use {tmp_path}: Permission denied" in capsys.readouterr().err
