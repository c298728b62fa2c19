"""mnist goes on from its checkpoint when a process is killed under it."""

import re
import shutil

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint.store import read_checkpoint
from tests.cluster import wait_until
from tests.e2e.outages import kill_rank
from tests.jobs import job
from tests.trainer.conftest import read_weights

STEPS_IN_A_PASS = 16
# A kill takes seconds to reach a real node, so rank 0 waits for it: else the run could be over by then.
WAITS_FOR_KILLS = """
import os, signal
from paddlecrew_trainer.main import main
from paddlecrew_trainer.reporting.reporter import Reporter

steps, usual = {steps}[int(os.environ["PADDLECREW_ATTEMPT"]):][:1], Reporter.trained

def trained(self, at, *figures):
    usual(self, at, *figures)
    if steps and at.step > steps[0] and os.environ["RANK_ID"] == "0":
        steps.clear()
        signal.pause()

Reporter.trained = trained
raise SystemExit(main())
"""


@pytest.fixture
def data(here, cluster, digits):
    folder = cluster.create_claim(here.name)
    shutil.copytree(digits, folder / "mnist")
    return folder


@pytest.fixture
def train(here, cluster, data):
    def kill(name, place, after_pass):
        checkpoints, step = data / name / "checkpoints", STEPS_IN_A_PASS * after_pass
        wait_until(lambda: any(int(path.name[5:]) >= step for path in checkpoints.glob("step-*")), "a checkpoint", 240)
        kill_rank(cluster, here.name, here.pod_name(place, name))

    def train(name, kills=(), **spec):
        # Left to itself, it puts off saves that are slow, as they are on a busy machine.
        program = WAITS_FOR_KILLS.format(steps=[STEPS_IN_A_PASS * after_pass for _, after_pass in kills])
        command = ["python3", "-c", program, "mnist", "--data", "/data/mnist", f"--save-steps={STEPS_IN_A_PASS}"]
        here.apply(job(name, command=command, trainer={"replicas": 2}, volume={"output": name}, **spec))
        for place, after_pass in kills:
            kill(name, place, after_pass)
        status = here.reaches("Succeeded", name)
        assert [f"{each['role']}-{each['rank']}" for each in status["failures"]] == [place for place, _ in kills]
        resumed = [
            re.findall(r"resumed from step (\d+)", log.read_text())
            for log in data.glob(f"{name}/logs/trainer-*/log.txt")
        ]
        assert resumed[0] == resumed[1] and len(resumed[0]) == len(kills)
        return status["progress"]["metrics"]["accuracy"], read_weights(data / name)

    return train


def test_a_killed_collective_run_ends_with_the_weights_of_one_that_was_never_killed(train):
    np.testing.assert_equal(train("killed", [("trainer-1", 1)], passes=6), train("whole", passes=6))


def test_a_parameter_server_run_whose_pserver_and_trainer_are_killed_loses_nothing_that_it_had_saved(train, data):
    # No two of these runs are alike, so a second one would be a shaky measure. Unbroken, they reach 0.94 to 0.95.
    accuracy, _ = train("killed", [("pserver-0", 1), ("trainer-0", 6)], pserver={}, passes=12)
    assert accuracy >= 0.92

    # The passes after the last kill could make up for lost weights, so each attempt's first step is judged too.
    attempts = (data / "killed/logs/trainer-0/log.txt").read_text().split("resumed from step")
    losses = [float(re.findall(r"step \d+/\d+: loss ([\d.]+)", attempt)[0]) for attempt in attempts]
    print(f"accuracy {accuracy}, and the attempts began with the losses {losses}")
    assert losses[1] < 0.75 * losses[0] and losses[2] < 0.25 * losses[0]

    # Adam has counted every step once, in whichever attempt it was.
    state = read_checkpoint(max(data.glob("killed/checkpoints/step-*"))).read_state()
    powers = np.concatenate([array.ravel() for name, array in state.items() if "beta2_pow" in name])
    np.testing.assert_allclose(powers, 0.999 ** (12 * STEPS_IN_A_PASS + 1), rtol=1e-4)
