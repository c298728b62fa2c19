import signal
import sys

import numpy as np
import pytest

from paddlecrew_trainer.recipes.mnist_files import read_digits
from tests.trainer.conftest import plan_fault
from tests.trainer.jobs import PROBES, TEMPLATES, run_file, run_job, run_through_fault

pytestmark = pytest.mark.slow

ONE, TWO = {"replicas": 1}, {"replicas": 2}


def predict(output, *inputs):
    import paddle

    return paddle.jit.load(str(output / "model/inference"))(*map(paddle.to_tensor, inputs)).numpy().argmax(axis=1)


def test_the_template_learns_the_digits_and_exports_the_model_that_it_scored(digits, tmp_path):
    (tmp_path / "mnist").symlink_to(digits)
    job = run_file(TEMPLATES / "mnist-pserver.yaml", tmp_path)
    assert job.succeeded
    assert job.metrics["accuracy"] >= 0.92
    images, labels = read_digits(digits, "t10k")
    guesses = predict(job.output, images[:, np.newaxis].astype(np.float32) / 255)
    assert (guesses == labels).mean() == pytest.approx(job.metrics["accuracy"], abs=0.002)


def test_every_update_of_both_trainers_reaches_the_pservers_once(tmp_path):
    job = run_job(tmp_path, "tally", "--optimizer", "sgd", trainers=2, pserver=TWO, output="an odd; name")
    # Trainer 0 has the even samples and trainer 1 the odd. Each adds 4 / the size of its batch, in each of 3 passes.
    tally = [3] * 12 + [12]
    assert job.weights["dense"].tolist() == tally
    np.testing.assert_allclose(job.weights["sparse.weight"][:, 0], [0, *tally], atol=0.051)
    assert (job.metrics["scored"], job.metrics["distinct"]) == (13, 13)


def test_the_optimizer_continues_on_another_number_of_pservers_and_trainers(tmp_path):
    run_job(tmp_path, "tally", trainers=1, pserver=TWO)
    job = run_job(tmp_path, "tally", "--passes", 4, trainers=2, pserver=ONE)
    tables = job.output / "checkpoints/step-000000016/tables"
    # Each pass adds 0.001 of a squared gradient, here 1/16, to Adam's second moment: the last column.
    second_moments = np.loadtxt(tables / "001/part-000")[:12, -1]
    np.testing.assert_allclose(second_moments, 4 * 0.001 / 16, rtol=0.05)
    # With a steady gradient Adam moves a row by the learning rate, 4, in each pass.
    np.testing.assert_allclose(job.weights["sparse.weight"][1:, 0], 4 * 4, atol=0.1)


def test_weight_decay_takes_effect_and_a_job_with_no_shared_folder_trains_without_checkpoints(tmp_path):
    options = ["tally", "--optimizer", "sgd", "--learning-rate", "1", "--weight-decay", "0.01"]
    private = [sys.executable, str(PROBES), *options, "--data", ".", "--output", str(tmp_path / "private")]
    job = run_job(tmp_path, *options, trainers=2, pserver={"command": private})
    assert job.weights["idle"] == pytest.approx(0.99**12, abs=0.005)
    assert "no checkpoints will be saved" in job.log(0)
    assert not list(tmp_path.rglob("step-*"))


def test_batch_norm_variable_lengths_and_an_embedding_survive_a_stop_and_a_rerun(tmp_path):
    from tests.trainer.probes import Sequences

    plan_fault(tmp_path, rank=1, step=1, signal_number=signal.SIGTERM)
    job = run_through_fault(tmp_path, "sequences", "--passes", 6, trainers=2, pserver=TWO)
    assert "resumed from step 1 " in job.log(1)
    assert job.metrics["accuracy"] > 0.95
    batch = Sequences(tmp_path).held_out_batch(np.arange(101))
    assert (predict(job.output, *batch.inputs) == batch.targets[0]).mean() == pytest.approx(
        job.metrics["accuracy"], abs=1e-3
    )

    trained = job.weights
    again = run_job(tmp_path, "sequences", "--passes", 6, trainers=2, pserver=ONE)
    assert again.metrics == {name: job.metrics[name] for name in ("loss", "accuracy")}
    # The pservers' files keep six digits of an embedding.
    np.testing.assert_allclose(again.weights["words.weight"], trained["words.weight"], rtol=1e-5)
    np.testing.assert_equal(again.weights | {"words.weight": None}, trained | {"words.weight": None})
