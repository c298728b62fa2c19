import re
import signal

import numpy as np
import pytest

from tests.trainer.conftest import plan_fault
from tests.trainer.jobs import run_job, run_through_fault

pytestmark = pytest.mark.slow


def test_two_ranks_end_with_the_weights_that_one_rank_gets_from_the_same_global_batches(train, digits, tmp_path):
    # 4,000 digits make batches of 129, which two ranks split unevenly, and a last one of 1, which leaves rank 1 idle.
    # Adam would hide a gradient of the wrong size.
    options = ("mnist", "--passes", 1, "--batch-size", 129, "--optimizer", "sgd", "--learning-rate", 0.02)
    alone = train(*options, data=digits)
    job = run_job(tmp_path, *options, trainers=2, data=digits)
    assert job.succeeded
    assert "rank 1 of 2" in job.log(1)
    for name, expected in alone.weights.items():
        np.testing.assert_allclose(job.weights[name], expected, atol=1e-4, err_msg=name)
    assert job.metrics["accuracy"] == pytest.approx(alone.lines[-1]["accuracy"], abs=0.002)


def test_three_ranks_continue_the_checkpoint_of_one_even_on_a_gpu_job_told_to_use_the_cpu(train, tmp_path):
    unbroken = train("tally", output="unbroken")
    train("tally", "--passes", 1, output="job")
    gpu_job = ["env", "-u", "PADDLE_DISTRI_BACKEND", "FLAGS_selected_gpus=0"]
    job = run_job(tmp_path, "tally", "--device", "cpu", trainers=3, prefix=gpu_job)
    assert all("resumed from step 4 " in job.log(rank) for rank in range(3))
    assert (job.metrics["scored"], job.metrics["distinct"]) == (13, 13)
    np.testing.assert_equal(job.weights, unbroken.weights)


def test_a_loss_is_divided_by_the_units_of_the_global_batch(train, tmp_path):
    units = np.repeat([0 + 1 + 2 + 3, 4 + 5 + 6 + 7, 8 + 9 + 10 + 11, 12], [4, 4, 4, 1])
    for run in (train("units"), run_job(tmp_path, "units", "--loaders", 1, trainers=2)):
        np.testing.assert_allclose(run.weights["dense"], 1 / units, rtol=1e-6)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_job(tmp_path_factory.mktemp("unbroken"), "sequences", trainers=2)


def test_batch_norm_variable_lengths_and_an_embedding_learn_on_two_ranks(unbroken):
    assert unbroken.metrics["accuracy"] > 0.95


def test_a_killed_job_ends_bit_for_bit_as_an_unbroken_one(unbroken, tmp_path):
    plan_fault(tmp_path, rank=1, step=18, signal_number=signal.SIGKILL)
    job = run_through_fault(tmp_path, "sequences", "--save-steps", 5, trainers=2)
    assert "resumed from step 15 " in job.log(1)
    np.testing.assert_equal(job.weights, unbroken.weights)


def test_a_rank_that_has_lost_its_memory_goes_on_from_a_peers(unbroken, tmp_path):
    # In the first pass, so that nothing is on the volume.
    plan_fault(tmp_path, rank=0, step=12, signal_number=signal.SIGKILL)
    forget = 'IFS=:; [ "$RANK_ID" = 1 ] || rm -rf ${PADDLECREW_STATE_CACHE:?}; exec "$@"'
    job = run_through_fault(tmp_path, "sequences", trainers=2, prefix=["sh", "-c", forget, "sh"])
    assert re.search(r"resumed from step \d+ of 52, in memory", job.log(0))
    np.testing.assert_equal(job.weights, unbroken.weights)


def test_sigterm_to_one_rank_makes_all_save_and_stop(unbroken, tmp_path):
    plan_fault(tmp_path, rank=1, step=1, signal_number=signal.SIGTERM)
    job = run_through_fault(tmp_path, "sequences", trainers=2)
    assert re.findall(r"resumed from step (\d+)", job.log(0)) == ["1"]
    np.testing.assert_equal(job.weights, unbroken.weights)
