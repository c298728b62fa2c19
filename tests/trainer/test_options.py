import json
import subprocess
import sys
from pathlib import Path

import pytest

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.main import main
from paddlecrew_trainer.options import parse_settings
from paddlecrew_trainer.placement import read_placement
from paddlecrew_trainer.recipes import RECIPES


def parse(*options, **environ):
    return parse_settings(["mnist", "--data", "digits", *options], environ, RECIPES)


def test_the_job_gives_the_defaults_and_options_override_them():
    job = {"PASSES": "7", "OUTPUT_DIR": "/data/run"}
    settings = parse(**job)
    assert (settings.passes, settings.output, settings.batch_size) == (7, Path("/data/run"), 256)
    settings = parse("--passes", "2", "--output", "/elsewhere", **job)
    assert (settings.passes, settings.output) == (2, Path("/elsewhere"))


@pytest.mark.parametrize(
    "option", ["--batch-size=0", "--passes=1.5", "--learning-rate=nan", "--weight-decay=-1", "--seed=-1", "--pass=3"]
)
def test_a_bad_option_is_a_diagnosis_that_no_retry_cures(option, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLECREW_PROGRESS", str(tmp_path / "progress"))
    assert main(["mnist", "--data", "digits", option]) == 1
    error = json.loads((tmp_path / "progress").read_text())["error"]
    assert (error["reason"], error["retry"]) == ("BadArguments", False)
    assert option.partition("=")[0] in error["message"]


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
