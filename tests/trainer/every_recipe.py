"""Every recipe, on the Paddle of the Python that runs this file. `make paddle-versions` runs it on each one."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

from paddlecrew_trainer.digits import write_digits
from paddlecrew_trainer.recipes import RECIPES
from tests.speech.recordings import short_prompts, write_manifest
from tests.ssd.datasets import write_dataset
from tests.textcnn.debian import TITLES
from tests.trainer.jobs import run_job

# Each gives --data, the other options, and the arguments of paddlecrew-predict.


def mnist(folder):
    write_digits(folder)
    return folder, [], [folder / "t10k-images-idx3-ubyte"]


def textcnn(folder):
    for file in TITLES.iterdir():
        (folder / file.name).write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[::70]))
    return folder, [], [folder / "test.tsv"]


def deepspeech2(folder):
    manifest = write_manifest(folder / "train.jsonl", short_prompts(8))
    return manifest, ["--held-out", manifest, "--batch-size", 4], [manifest]


def ssd(folder, size="small"):
    write_dataset(folder)
    return folder, ["--size", size, "--batch-size", 2], ["--output", folder / "drawn", folder / "val2017/a.png"]


def ssd300(folder):
    return ssd(folder, "300")


CASES = {name: (name, globals()[name]) for name in RECIPES} | {"ssd300": ("ssd", ssd300)}


@pytest.mark.parametrize(
    ("case", "mode"),
    [*((case, "collective") for case in CASES), *((case, "pserver") for case in ("mnist", "textcnn", "deepspeech2"))],
)
def test_it_trains_resumes_exports_and_predicts(case, mode, tmp_path):
    recipe, write = CASES[case]
    (tmp_path / "data").mkdir()
    data, options, inputs = write(tmp_path / "data")
    pserver = {"replicas": 1} if mode == "pserver" else None
    for passes, trainers in ((1, 2), (2, 1)):
        job = run_job(tmp_path, recipe, *options, "--passes", passes, trainers=trainers, pserver=pserver, data=data)
        assert (job.succeeded, job.status["attempt"]) == (True, 0)
    assert "resumed from step" in job.log(0)
    assert math.isfinite(job.metrics["loss"])
    predict = [Path(sys.executable).with_name("paddlecrew-predict"), recipe, "--model", job.output, *inputs]
    assert subprocess.run(predict, check=True, stdout=subprocess.PIPE).stdout
