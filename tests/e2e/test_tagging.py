"""`textcnn` on Debian's tagged titles. `make textcnn-accuracy` runs it on all of them, for all passes."""

import json
import os
from pathlib import Path

import yaml

from tests.jobs import ROOT
from tests.textcnn.debian import TITLES

FULL = bool(os.environ.get("TEXTCNN_FULL"))
# One row in so many, and how far behind one process and TF-IDF the job may be. A short run has not caught up yet.
EVERY, BEHIND_ALONE, BEHIND_BASELINE = (1, 0.02, 0) if FULL else (8, 0.06, 0.1)


def test_two_pservers_and_two_trainers_tag_as_well_as_one_process_and_as_tf_idf(here, volume, tmp_path):
    from tests.textcnn.baseline import f1_scores

    data = tmp_path / "titles"
    data.mkdir()
    for file in TITLES.iterdir():
        (data / file.name).write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[::EVERY]))
    volume.put(data)
    job = yaml.safe_load((ROOT / "trainer/jobs/textcnn.yaml").read_text())
    passes = job["spec"]["passes"] = job["spec"]["passes"] if FULL else 2
    here.apply(job)
    status = here.reaches("Succeeded", "textcnn", timeout=3600 if FULL else 900)
    assert status["restarts"] == 0
    assert set(here.pods("textcnn")) >= {"trainer-0", "trainer-1", "pserver-0", "pserver-1"}
    assert here.logs("textcnn").count("building ") == 1

    # Each pserver holds its part of the embedding, and trainer 0 holds none.
    newest = max(path for path in volume.files(status["outputDir"]) if path.endswith("checkpoint.json"))
    checkpoint = f"{status['outputDir']}/{Path(newest).parent}"
    assert volume.read(f"{checkpoint}/tables/000/part-000-00001")
    assert volume.read(f"{checkpoint}/tables/000/part-001-00009")
    assert "words.weight" not in volume.run("python3", "-m", "zipfile", "-l", f"{checkpoint}/state.npz")

    # The exported model gives the labels that were scored.
    model, rows = f"{status['outputDir']}/model", (data / "test.tsv").read_text().splitlines()
    cluster = json.loads(volume.read(f"{model}/metrics.json"))
    answers = volume.run("paddlecrew-predict", "textcnn", "--model", model, "titles/test.tsv").splitlines()
    pairs = [
        (set(row.split("\t")[-1].split()), set(json.loads(answer)["labels"]))
        for row, answer in zip(rows, answers, strict=True)
    ]
    f1 = 2 * sum(len(true & given) for true, given in pairs) / sum(len(true) + len(given) for true, given in pairs)
    assert abs(f1 - cluster["micro_f1"]) < 0.001

    places = ["--data", data, "--output", tmp_path, "--cache", tmp_path / "cache"]
    here.program("paddlecrew-train", "textcnn", *places, f"--passes={passes}")
    alone, baseline = json.loads((tmp_path / "model/metrics.json").read_text()), f1_scores(data)
    print(f"cluster {cluster}\none process {alone}\nTF-IDF {baseline}")
    assert abs(cluster["micro_f1"] - alone["micro_f1"]) <= BEHIND_ALONE
    assert cluster["micro_f1"] >= baseline["micro_f1"] - BEHIND_BASELINE
