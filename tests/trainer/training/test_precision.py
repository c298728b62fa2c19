import contextlib
import signal

import numpy as np
import pytest

from tests.trainer.conftest import plan_fault

pytestmark = pytest.mark.slow

MIXED = ("sequences", "--precision", "mixed")


@pytest.fixture
def ampere(monkeypatch):
    """Paddle casts only on a GPU. Here a linear layer's inputs and result are rounded as they would be there."""
    import paddle

    usual, checked = paddle.nn.functional.linear, paddle.amp.auto_cast

    def linear(x, weight, bias, name):
        return usual(*(each.astype("bfloat16").astype("float32") for each in (x, weight, bias))).astype("bfloat16")

    @contextlib.contextmanager
    def auto_cast(**options):
        assert options["dtype"] == "bfloat16"
        with pytest.warns(UserWarning, match="only be enabled"), checked(**options), monkeypatch.context() as patch:
            patch.setattr(paddle.nn.functional, "linear", linear)
            yield

    monkeypatch.setattr(paddle.amp, "auto_cast", auto_cast)
    monkeypatch.setattr("paddlecrew_trainer.training.precision.has_bfloat16", lambda: True)


def test_a_mixed_run_learns_keeps_float32_weights_and_resumes_bit_for_bit(train, ampere, tmp_path):
    full, unbroken = train("sequences", output="full"), train(*MIXED, output="unbroken")
    assert unbroken.lines[-1]["accuracy"] > 0.95
    assert {each.dtype for each in unbroken.weights.values()} == {np.dtype("float32")}
    assert not np.array_equal(unbroken.weights["classes.weight"], full.weights["classes.weight"])
    plan_fault(tmp_path, rank=0, step=20, signal_number=signal.SIGTERM)
    assert train(*MIXED).code == 128 + signal.SIGTERM
    np.testing.assert_equal(train(*MIXED).weights, unbroken.weights)


def test_a_cpu_says_that_it_trains_in_float32_and_does(train, capfd):
    np.testing.assert_equal(train("tally", "--precision", "mixed").weights, train("tally", output="full").weights)
    assert "".join(capfd.readouterr()).count("training in float32") == 1
