import shutil

import numpy as np
import pytest

pytestmark = pytest.mark.slow

RUN = ("sequences", "--passes", 2, "--schedule", "cosine", "--warmup-passes", 0.5, "--batch-size", 64)


def test_a_checkpoint_with_its_passes_goes_on_bit_for_bit_and_a_restart_no_longer_needs_it(train):
    unbroken = train(*RUN, "--save-steps", 7, output="unbroken")
    start = ("--start-from", unbroken.output / "checkpoints/step-000000007", "--start-passes", 1)
    continued = train(*RUN, *start)
    assert continued.lines[0]["step"] == 8
    np.testing.assert_equal(continued.weights, unbroken.weights)
    shutil.rmtree(unbroken.output)
    assert train(*RUN, *start, "--passes", 3).lines[0]["step"] == 15


@pytest.mark.parametrize("place", [".", "model", "model/weights.pdparams", "checkpoints"])
def test_a_run_starts_at_step_0_with_the_weights_of_another(train, place):
    options = ("tally", "--passes", 1, "--optimizer", "sgd")
    second = train(*options, "--start-from", train(*options, output="first").output / place)
    assert (second.lines[0]["step"], second.weights["dense"][0]) == (1, 2)


def test_what_cannot_be_started_from_is_named(train, tmp_path):
    def reason(recipe, path):
        return train(recipe, "--start-from", path).error["reason"]

    first = train("tally", "--passes", 1, output="first").output
    shutil.copy(first / "model/weights.pdparams", tmp_path / "bare.pdparams")
    (tmp_path / "text.pdparams").write_text("no weights")
    (first / "checkpoints/step-000000004/state.npz").write_text("")
    assert reason("sequences", first) == reason("sequences", tmp_path / "bare.pdparams") == "ModelMismatch"
    assert reason("tally", tmp_path / "absent") == "ModelNotFound"
    assert reason("tally", tmp_path / "text.pdparams") == "BadModel"
    assert reason("tally", first / "checkpoints") == "BadCheckpoint"
