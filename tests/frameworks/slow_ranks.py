"""`make slow-ranks` runs this file. It needs a quiet machine, on which no rank is slow unless it is made so."""
# ruff: noqa: F811

import json
import os
import random
import time

import pytest

from tests.e2e.conftest import _test_cluster, cluster, here  # noqa: F401
from tests.e2e.test_top import slow_rank_in, trains, uneven
from tests.jobs import ROOT

SEED, TRIALS = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("SLOW_TRIALS", 40))
HEALTHY_SECONDS = int(os.environ.get("HEALTHY_SECONDS", 1200))
PROGRAMS = {"paddle": "python3", "pytorch": str(ROOT / ".tools/pytorch/bin/python")}

pytestmark = pytest.mark.timeout(7200)


def start(here, name, framework, workers, width, ranks):
    here.apply(uneven(framework, workers, width, ranks, PROGRAMS[framework], name))
    here.until(trains, name)


def end(here, name):
    here.kubectl("delete", "tj", name, "--cascade=foreground")


def test_the_slow_rank_and_its_cause_are_named_within_30_seconds(here, cluster):
    data, chance, right = cluster.create_claim(here.name), random.Random(SEED), 0
    for trial in range(TRIALS):
        name, ranks = f"trial-{trial}", chance.choice([2, 3])
        shape = list(PROGRAMS)[trial % 2], chance.choice([0, 0, 2]), chance.choice([256, 512, 768]), ranks
        plan = {"rank": chance.randrange(ranks), "where": chance.choice(["loading data", "computing"])}
        plan |= {"factor": round(chance.uniform(1.5, 3), 1), "spins": chance.random() < 0.5}
        start(here, name, *shape)
        (data / name / "slow").write_text(json.dumps(plan))
        began = time.monotonic()
        while not (found := slow_rank_in(here.status(name))) and time.monotonic() < began + 30:
            time.sleep(0.2)
        is_right = bool(found) and found["rank"] == plan["rank"] and f"slow at {plan['where']}" in found["message"]
        print(is_right, f"{time.monotonic() - began:.0f} s", shape, plan, found and found["message"], flush=True)
        right += is_right
        end(here, name)
    assert right >= 0.95 * TRIALS


@pytest.mark.parametrize("framework", PROGRAMS)
@pytest.mark.parametrize(("workers", "ranks"), [(0, 2), (2, 3)])
def test_a_healthy_job_whose_rank_0_saves_and_evaluates_raises_no_alarm(here, cluster, framework, workers, ranks):
    cluster.create_claim(here.name)
    start(here, "job", framework, workers, 512, ranks)
    time.sleep(HEALTHY_SECONDS / 4)
    assert "held-out loss" in here.logs() and here.runs(attempt=0).get("warnings") is None
