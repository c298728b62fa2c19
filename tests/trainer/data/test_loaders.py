import multiprocessing
import os
import signal

import numpy as np
import pytest

from paddlecrew_trainer.errors import TrainerError

pytestmark = pytest.mark.slow


def test_loaders_change_no_bit_even_across_a_resume(train):
    inline = train("sequences", "--passes", 2, output="inline")
    train("sequences", "--passes", 1, "--loaders", 2)
    loaded = train("sequences", "--passes", 2, "--loaders", 1, "--test-steps", 5)
    np.testing.assert_equal(loaded.weights, inline.weights)
    assert loaded.lines[-1]["accuracy"] == inline.lines[-1]["accuracy"]
    assert 0 < [line["data_wait"] for line in loaded.lines if "data_wait" in line][-1] < 1
    assert not multiprocessing.active_children()


def bad_data(*_):
    raise TrainerError("BadData", "row 7 is bad")


@pytest.mark.parametrize(
    ("load", "reason", "retry"),
    [(bad_data, "BadData", False), (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "LoaderDied", True)],
)
def test_a_loader_that_fails_or_dies_gives_the_rank_its_diagnosis(train, monkeypatch, load, reason, retry):
    monkeypatch.setattr("tests.trainer.probes.Tally.training_batch", load)
    error = train("tally", "--loaders", 1).error
    assert (error["reason"], error["retry"]) == (reason, retry)
