import shutil
import signal
import sys

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint.store import read_checkpoint
from paddlecrew_trainer.engines.pserver.table_files import read_table
from paddlecrew_trainer.recipes.mnist.dataset import read_digits
from tests.trainer.conftest import FORMAT_1, plan_fault
from tests.trainer.jobs import PROBES, TEMPLATES, run_file, run_job, run_through_fault

pytestmark = pytest.mark.slow

ONE, TWO = {"replicas": 1}, {"replicas": 2}


def predict(output, *inputs):
    import paddle

    return paddle.jit.load(str(output / "model/inference"))(*map(paddle.to_tensor, inputs)).numpy().argmax(axis=1)


def check_tally_of_adam(job, passes):
    """Each row has had a steady gradient once in each pass, and its moments know of all but the first."""
    checkpoint = read_checkpoint(job.output / f"checkpoints/step-{4 * passes:09d}")
    assert checkpoint.format == 2
    gradients = np.repeat([[-1 / 4]] * 12 + [[-1]], 4, axis=1)
    first, second = np.hsplit(read_table(checkpoint.folder / "tables", 1, (14, 11))[1:, 1:], 2)
    for moments, beta, values in (first, 0.9, gradients), (second, 0.999, gradients**2):
        np.testing.assert_allclose(moments, (1 - beta ** (passes - 1)) * np.insert(values, 0, 1, axis=1), rtol=1e-3)
    np.testing.assert_allclose(
        job.weights["sparse.weight"][1:], [4 * (passes - np.array([0, 1, 1, 1]))] * 13, atol=0.06
    )
    assert not list(job.output.glob(".start-*"))


def test_the_template_learns_the_digits_and_exports_the_model_that_it_scored(digits, tmp_path):
    (tmp_path / "mnist").symlink_to(digits)
    job = run_file(TEMPLATES / "mnist-pserver.yaml", tmp_path)
    assert job.succeeded
    assert job.metrics["accuracy"] >= 0.92
    assert read_checkpoint(max(job.output.glob("checkpoints/step-*"))).format == 1
    images, labels = read_digits(digits, "t10k")
    guesses = predict(job.output, images[:, np.newaxis].astype(np.float32) / 255)
    assert (guesses == labels).mean() == pytest.approx(job.metrics["accuracy"], abs=0.002)


def test_every_update_of_both_trainers_reaches_the_pservers_once(tmp_path):
    options = ("--optimizer", "sgd", "--warmup-passes", 1)
    job = run_job(tmp_path, "tally", *options, trainers=2, pserver=TWO, output="an odd; name")
    # Trainer 0 has the even samples and trainer 1 the odd. Each adds 4 / the size of its batch, in each of 3 passes.
    # In the first pass the warm-up allows a quarter more of that at each step.
    tally = [2.25] * 4 + [2.5] * 4 + [2.75] * 4 + [12]
    assert job.weights["dense"].tolist() == tally
    np.testing.assert_allclose(job.weights["sparse.weight"][:, 0], [0, *tally], atol=0.051)
    assert (job.metrics["scored"], job.metrics["distinct"]) == (13, 13)


def test_a_model_past_the_usual_limit_of_a_message_trains(tmp_path):
    job = run_job(tmp_path, "large", trainers=1, pserver=ONE)
    np.testing.assert_allclose(job.weights["dense"], 1, atol=1e-6)


def test_the_optimizer_continues_on_another_number_of_pservers_and_trainers(tmp_path):
    run_job(tmp_path, "tally", trainers=1, pserver=TWO)
    job = run_job(tmp_path, "tally", "--passes", 4, trainers=2, pserver=ONE)
    with np.load(job.output / "checkpoints/step-000000016/state.npz") as state:
        second_moments = next(state[name] for name in state if "moment2" in name and state[name].size == 13)
    # Each pass adds 0.001 of a squared gradient: 1/16 for a share of four, then 1/4 for trainer 0's share of two.
    np.testing.assert_allclose(second_moments[:12], 0.001 * (3 / 16 + np.tile([1 / 4, 0], 6)), rtol=0.05)
    # With a steady gradient Adam moves a row by the learning rate, 4, in each pass.
    np.testing.assert_allclose(job.weights["sparse.weight"][1:, 0], 4 * 4, atol=0.1)
    # The rows' moments went on too: a step is left out, since Paddle makes a row in its first.
    moments = read_table(job.output / "checkpoints/step-000000016/tables", 1, (14, 11))
    np.testing.assert_allclose(moments[1:, 1], 1 - 0.9**3, rtol=1e-4)


def test_stray_files_among_a_checkpoints_tables_cost_no_rows_and_no_moments(tmp_path):
    tables = run_job(tmp_path, "tally", trainers=1, pserver=ONE).output / "checkpoints/step-000000012/tables"
    (tables / "000/.DS_Store").write_text("a file browser's")
    shutil.copy(tables / "001/part-000-00003", tables / "001/part-000-00003 copy")
    check_tally_of_adam(run_job(tmp_path, "tally", "--passes", 4, trainers=1, pserver=ONE), passes=4)


def test_a_checkpoint_from_when_the_pservers_ran_the_dense_optimizer_resumes(tmp_path):
    shutil.copytree(FORMAT_1 / "pserver", tmp_path / "job/checkpoints/step-000000004")
    job = run_job(tmp_path, "tally", "--passes", 2, trainers=1, pserver=ONE)
    assert "resumed from step 4 " in job.log(0)
    np.testing.assert_allclose(job.weights["sparse.weight"][1:, 0], 2 * 4, atol=0.1)
    with np.load(FORMAT_1 / "pserver/state.npz") as state:
        # Adam's first step is the learning rate, and only the first batch gets it.
        assert (job.weights["dense"][:4] > state["model/dense"][:4] + 3.99).all()


def test_a_checkpoint_from_when_the_pservers_ran_adam_resumes_with_its_moments_on_fewer_of_them(tmp_path):
    stored = shutil.copytree(FORMAT_1 / "two-pservers", tmp_path / "job/checkpoints/step-000000012")
    check_tally_of_adam(run_job(tmp_path, "tally", "--passes", 4, trainers=1, pserver=ONE), passes=4)
    assert read_checkpoint(stored).format == 1


def test_a_start_with_its_passes_keeps_the_embeddings_moments_from_either_format(tmp_path):
    start = FORMAT_1 / "two-pservers"
    for passes, pservers in (4, 3), (5, 1):
        options = ("--start-from", start, "--start-passes", passes - 1, "--passes", passes)
        job = run_job(tmp_path, "tally", *options, trainers=1, pserver={"replicas": pservers}, output=f"to-{passes}")
        check_tally_of_adam(job, passes)
        start = job.output / "checkpoints"


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_weights_go_from_a_model_to_the_pservers_and_back_from_their_checkpoint(train, tmp_path, optimizer):
    frozen = ("tally", "--passes", 1, "--optimizer", optimizer, "--learning-rate=1e-20", "--start-from")
    first = train("tally", output="first")
    job = run_job(tmp_path, *frozen, first.output, trainers=1, pserver=ONE)
    last = train(*frozen, job.output / "checkpoints")
    np.testing.assert_equal(job.weights, first.weights)
    for name, expected in first.weights.items():
        np.testing.assert_allclose(last.weights[name], expected, rtol=1e-5)


def test_an_embedding_takes_every_step_of_adam_at_the_scheduled_rate(tmp_path):
    options = ("--passes", 8, "--batch-size", 13, "--warmup-passes", 8, "--learning-rate", 1)
    weights = run_job(tmp_path, "tally", *options, trainers=1, pserver=ONE).weights
    # The rates add up to 4.5.
    np.testing.assert_allclose(weights["dense"], 4.5, atol=1e-3)
    np.testing.assert_allclose(weights["sparse.weight"][1:, 0], 4.5, atol=0.051)
    # The other weights of a row are drawn in its first step, of 1/8.
    np.testing.assert_allclose(weights["sparse.weight"][1:, 1:], 4.5 - 1 / 8, atol=0.051)


def test_a_row_that_one_step_in_a_pass_uses_gets_that_steps_rate(tmp_path):
    weights = run_job(tmp_path, "tally", "--schedule", "cosine", trainers=1, pserver=ONE).weights
    rates = 4 * (1 + np.cos(np.pi * np.arange(12) / 12)) / 2
    np.testing.assert_allclose(weights["sparse.weight"][1:, 0], rates.reshape(3, 4).sum(0).repeat(4)[:13], atol=0.051)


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
