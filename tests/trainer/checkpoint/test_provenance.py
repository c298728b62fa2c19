"""A run never reports as its own a model that other settings or data gave."""

import json
import pkgutil
import shutil
import signal

import numpy as np
import pytest
from PIL import Image

from paddlecrew_trainer.checkpoint.provenance import Provenance
from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.recipes.mnist.dataset import encode_idx
from tests.speech.recordings import write_manifest, write_noise
from tests.ssd.datasets import document, write_dataset
from tests.trainer.conftest import FORMAT_1, plan_fault

pytestmark = pytest.mark.slow


def refusal(outcome):
    assert outcome.error["reason"] == "CheckpointMismatch"
    return outcome.error["message"]


def test_a_finished_run_refuses_each_setting_that_would_have_given_other_weights(train):
    run = ("tally", "--passes", 1, "--optimizer", "momentum")
    train(*run)
    for name in ("--learning-rate", "--momentum", "--warmup-passes", "--weight-decay", "--clip-norm"):
        assert f"has finished with {name} " in refusal(train(*run, name, 0.5))
    assert "--schedule constant" in refusal(train(*run, "--schedule", "cosine"))
    assert train(*run, "--loaders", 1, "--save-steps", 2, "--log-steps", 1).code == 0


def test_a_schedule_that_is_cut_short_at_its_checkpoint_is_not_a_finished_run(train):
    output = train("tally", "--passes", 2, "--schedule", "cosine").output
    shutil.rmtree(output / "checkpoints/step-000000008")
    assert "--passes 2" in refusal(train("tally", "--passes", 1, "--schedule", "cosine"))


def test_other_labels_are_refused_and_a_copy_of_the_same_data_is_not(train, tmp_path):
    def write(name, labels):
        (tmp_path / name).mkdir()
        for part in ("train", "t10k"):
            (tmp_path / name / f"{part}-images-idx3-ubyte").write_bytes(encode_idx(np.ones((2, 28, 28), np.uint8)))
            (tmp_path / name / f"{part}-labels-idx1-ubyte").write_bytes(encode_idx(np.array(labels, np.uint8)))
        return tmp_path / name

    train("mnist", "--passes", 1, data=write("first", [0, 1]))
    other = write("other", [1, 0])
    for passes in (1, 2):
        assert "other data" in refusal(train("mnist", "--passes", passes, data=other))
    assert train("mnist", "--passes", 1, data=write("copy", [0, 1])).code == 0


def digest(recipe, data, cache, *options):
    settings = parse_settings([recipe, f"--data={data}", f"--cache={cache}", *options], {}, RECIPES)
    return pkgutil.resolve_name(RECIPES[recipe].factory)(*settings.recipe_arguments).data_digest()


def test_textcnn_knows_rows_whose_labels_were_swapped(tmp_path):
    def of(name, first, second):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.tsv").write_text(f"cat\t\t\t\t{first}\ndog\t\t\t\t{second}\n")
        (tmp_path / name / "test.tsv").write_text(f"{name}\t\t\t\ta\n")
        return digest("textcnn", tmp_path / name, tmp_path / "cache", "--min-count=1", f"--labels={tmp_path}/labels")

    (tmp_path / "labels").write_text("a\nb\n")
    assert of("first", "a", "b") == of("copy", "a", "b") != of("other", "b", "a")


def test_ssd_knows_another_box_and_another_image(tmp_path):
    def now(cache="cache"):
        return digest("ssd", tmp_path, tmp_path / cache, "--size=small")

    write_dataset(tmp_path)
    first, content = now(), document()
    assert now("other") == first
    content["annotations"][0]["bbox"][0] += 10
    (tmp_path / "annotations/instances_train2017.json").write_text(json.dumps(content))
    second = now()
    Image.new("L", (80, 80), 1).save(tmp_path / "train2017/b.png")
    assert len({first, second, now()}) == 3


def test_deepspeech2_knows_other_texts_and_other_audio(tmp_path):
    def of(text, wav):
        write_manifest(tmp_path / "m", [{"wav": wav, "txt": text}] * 2)
        return digest("deepspeech2", tmp_path / "m", tmp_path / f"cache-{text}-{wav}")

    for name, seed in (("a.wav", 0), ("copy.wav", 0), ("b.wav", 1)):
        write_noise(tmp_path / name, seed=seed)
    assert of("ab", "a.wav") == of("ab", "copy.wav") not in (of("ba", "a.wav"), of("ab", "b.wav"))


def test_a_recipes_own_options_count_unless_it_frees_them():
    def of(*options):
        settings = parse_settings(["deepspeech2", "--data=m", *options], {}, RECIPES)
        return Provenance(settings, RECIPES["deepspeech2"]).to_json()

    assert of() == of("--held-out=dev") != of("--spec-augment=0")


def test_a_recipe_with_no_digest_of_its_own_is_judged_by_its_batches(train, monkeypatch):
    from tests.trainer.probes import Batch, Tally

    train("tally", "--passes", 1)
    monkeypatch.setattr(Tally, "training_batch", lambda self, indices, random: Batch([indices % 12], []))
    assert "other data" in refusal(train("tally", "--passes", 1))


def test_another_model_to_start_from_is_refused_since_it_would_not_be_read(train, tmp_path):
    run = ("sequences", "--passes", 1, "--batch-size", 256)
    first = train(*run, output="first").output
    assert "began with no --start-from" in refusal(train(*run, "--start-from", first / "other", output="first"))
    plan_fault(tmp_path, rank=0, step=1, signal_number=signal.SIGTERM)
    assert train(*run, "--start-from", first).code == 128 + signal.SIGTERM
    assert "began with --start-from" in refusal(train(*run, "--start-from", first / "checkpoints"))
    assert train(*run, "--start-from", shutil.copytree(first / "model", tmp_path / "copy")).code == 0
    assert "this run has no --start-from" in refusal(train(*run))
    assert train(*run, "--passes", 2, "--start-from", first, output="first").code == 0
    assert "other weights there" in refusal(train(*run, "--start-from", first))


def test_a_finished_checkpoint_that_records_no_origin_is_still_exported(train, tmp_path):
    shutil.copytree(FORMAT_1 / "collective", tmp_path / "alone/checkpoints/step-000000004")
    with np.load(FORMAT_1 / "collective/state.npz") as state:
        np.testing.assert_equal(train("tally", "--passes", 1).weights["dense"], state["model/dense"])
