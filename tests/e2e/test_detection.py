"""The `ssd` template on pretend devices, with the small detector. `make ssd-accuracy` sets SSD_FULL."""

import os
import re
import time

import yaml

from paddlecrew_trainer.recipes.ssd.scenes import write_scenes
from tests.jobs import ROOT
from tests.ssd.datasets import FASHION_MNIST

if os.environ.get("SSD_FULL"):
    DEVICES, SCENES, PASSES, OPTIONS, LEAST_MAP50 = 8, (16_000, 1_000), 12, [], 0.6
else:
    DEVICES, SCENES, PASSES, LEAST_MAP50 = 2, (640, 60), 2, 0.05
    OPTIONS = ["--batch-size=16", "--learning-rate=0.05", "--warmup-passes=0.2"]


def test_ssd_prepares_once_and_trains_with_a_process_and_a_log_folder_for_each_device(here, volume, tmp_path):
    write_scenes(FASHION_MNIST, tmp_path / "coco", *SCENES)
    volume.put(tmp_path / "coco")
    job = yaml.safe_load((ROOT / "trainer/jobs/ssd.yaml").read_text())
    spec = job["spec"]
    spec["prepare"]["command"] += ["--size=small"]
    spec["args"] += ["--size=small", "--device=cpu", "--loaders=0", *OPTIONS]
    spec["passes"], spec["trainer"]["gpu"] = PASSES, DEVICES
    # The ranks share whatever cores this machine has.
    spec["trainer"]["cpu"] = DEVICES
    began = time.monotonic()
    here.apply(job)
    status = here.reaches("Succeeded", "ssd", timeout=90 * PASSES * DEVICES)

    output = status["outputDir"]
    logs = [volume.read(f"{output}/logs/trainer-{rank}/log.txt") for rank in range(DEVICES)]
    print(logs[0], f"{time.monotonic() - began:.0f} s from the apply, with {status['restarts']} restarts")
    preparation = volume.read(f"{output}/logs/prepare-0/log.txt")
    assert set(here.pods("ssd")) == {"prepare-0", "trainer-0"}
    # Each is built once for the training set, and once for the held-out set.
    assert sorted(re.findall(r"building \S*(ssd-[a-z]+)", preparation)) == ["ssd-boxes"] * 2 + ["ssd-images"] * 2
    assert preparation.count("building") == 4 and preparation.count("the data is ready") == 1
    for rank, log in enumerate(logs):
        assert f"rank {rank} of {DEVICES}" in log and "building" not in log
        assert f"DEVICE_ID={rank}" in volume.read(f"{output}/logs/trainer-{rank}/env.log").splitlines()
    assert {"model/categories.json", "model/weights.pdparams"} <= volume.files(output)
    assert status["progress"]["metrics"]["mAP50"] >= LEAST_MAP50
