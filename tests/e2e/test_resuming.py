"""mnist goes on from its checkpoint when a process is killed under it."""

import random
import re
import shutil
import time

import numpy as np
import pytest

from tests.cluster import wait_until
from tests.e2e.outages import kill_rank
from tests.jobs import job
from tests.trainer.conftest import read_weights


@pytest.fixture
def train(here, cluster, digits):
    data, generator = cluster.create_claim(here.name), random.Random(1)
    shutil.copytree(digits, data / "mnist")

    def kill(name, place, passes):
        """At some moment of the pass after a checkpoint."""
        checkpoints, step = data / name / "checkpoints", 16 * generator.randint(*passes)
        wait_until(lambda: any(int(path.name[5:]) >= step for path in checkpoints.glob("step-*")), "a checkpoint", 200)
        time.sleep(generator.uniform(0, 0.2))
        kill_rank(cluster, here.name, here.pod_name(place, name))

    def train(name, kills=(), **spec):
        command = ["paddlecrew-train", "mnist", "--data", "/data/mnist"]
        here.apply(job(name, command=command, trainer={"replicas": 2}, volume={"output": name}, **spec))
        for attempt, (place, passes) in enumerate(kills):
            here.runs(attempt, name)
            kill(name, place, passes)
        status = here.reaches("Succeeded", name, timeout=200)
        assert [f"{each['role']}-{each['rank']}" for each in status["failures"]] == [place for place, _ in kills]
        resumed = [
            re.findall(r"resumed from step (\d+)", log.read_text())
            for log in data.glob(f"{name}/logs/trainer-*/log.txt")
        ]
        assert resumed[0] == resumed[1] and len(resumed[0]) == len(kills)
        return status["progress"]["metrics"]["accuracy"], read_weights(data / name)

    return train


def test_a_killed_collective_run_ends_with_the_weights_of_one_that_was_never_killed(train):
    np.testing.assert_equal(train("killed", [("trainer-1", (1, 2))], passes=6), train("whole", passes=6))


def test_a_parameter_server_run_whose_pserver_and_trainer_are_killed_ends_within_2_points(train):
    killed, _ = train("killed", [("pserver-0", (1, 2)), ("trainer-0", (6, 7))], pserver={}, passes=12)
    whole, _ = train("whole", pserver={}, passes=12)
    assert killed >= whole - 0.02
