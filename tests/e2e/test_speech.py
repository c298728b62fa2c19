"""Real recordings through pack, `data put` and the deepspeech2 template, to the exported model."""

import json
import re
from functools import partial

import pytest
import yaml

from tests.jobs import ROOT
from tests.speech.recordings import short_prompts, write_manifest

PASSES = 60


def on_two_cpu_trainers(mode):
    job = yaml.safe_load((ROOT / "trainer/jobs/deepspeech2.yaml").read_text())
    spec = job["spec"]
    spec["args"] += ["--size=small", "--batch-size=8", "--learning-rate=0.001", "--spec-augment=0", "--log-steps=1"]
    # Two trainers on a pserver take another path in each run. All paths end alike if the run is long enough to learn
    # the prompts by heart, and the rate falls to 0, so that the last stale steps undo nothing.
    spec["args"] += ["--schedule=cosine", "--warmup-passes=5"]
    spec |= {"passes": PASSES, "trainer": {"replicas": 2, "cpu": 1, "memory": "2Gi"}}
    if mode == "collective":
        del spec["pserver"]
    return job


@pytest.mark.parametrize("mode", ["pserver", "collective"])
def test_packed_recordings_train_and_the_model_scores_as_reported(here, volume, tmp_path, mode):
    run, prompts = partial(here.program, cwd=tmp_path), short_prompts(10)
    # Some of the test set is trained on and some is not.
    for name, records in (("train", prompts[:8]), ("dev", prompts[2:])):
        outputs = [f"--out-tar=speech/{name}.tar", f"--out-manifest=speech/{name}.jsonl", "--shards=2"]
        run("paddlecrew-speech", "pack", "--manifest", write_manifest(tmp_path / name, records), *outputs)
    run("paddlecrew", "-n", here.name, "data", "put", "speech", "speech")
    here.apply(on_two_cpu_trainers(mode))
    status = here.reaches("Succeeded", "deepspeech2")

    log, reported = volume.read(f"{status['outputDir']}/logs/trainer-0/log.txt"), status["progress"]["metrics"]
    assert f"rank 0 of 2, {mode} mode" in log and status["restarts"] == 0
    first = float(re.findall(rf"step 1/{PASSES}: loss ([\d.]+)", log)[0])
    print(f"the loss fell from {first} to {reported}")
    assert reported["loss"] < first / 10
    # Two of the eight were not trained on, and cannot be guessed.
    assert 0 < reported["cer"] < 1
    run("paddlecrew", "-n", here.name, "data", "get", f"{status['outputDir']}/model", "model")
    scores = json.loads(run("paddlecrew-predict", "deepspeech2", "--model=model", "--score", "dev"))
    assert scores == pytest.approx({"cer": reported["cer"], "wer": reported["wer"]}, abs=1e-4)
    learnt = json.loads(run("paddlecrew-predict", "deepspeech2", "--model=model", "--score", "train"))
    assert learnt == {"cer": 0, "wer": 0}
