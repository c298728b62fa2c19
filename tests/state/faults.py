"""`make state-faults` runs this file."""
# ruff: noqa: F811

import os
import random
from collections import Counter

import pytest

from tests.cluster import wait_until
from tests.e2e.conftest import _test_cluster, cluster, here  # noqa: F401
from tests.state.jobs import endings, sources, training

SEED, FAULTS = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("CHAOS_FAULTS", 100))
# For each place, the most calls that come before the kill. The last two are done from outside.
CALLS = {"step": 40, "commit": 3, "write": 3, "restore": 0, "delete": 40, "node": 40}


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("framework", ["paddle", "pytorch"])
def test_a_loop_ends_bit_for_bit_as_an_unbroken_one(here, cluster, framework):
    data, chance = cluster.create_claim(here.name), random.Random(SEED)
    kinds = ["step", *chance.choices(list(CALLS), k=FAULTS - 1)]
    faults = [
        (chance.randrange(2), "outside" if kind in ("delete", "node") else kind, chance.randint(0, CALLS[kind]))
        for kind in kinds
    ]
    # There must be a state to restore.
    faults[0] = 0, "step", 5
    epochs = f"--epochs={4 * FAULTS}"
    resource = training(framework, "broken", epochs, "--write-seconds=0", faults=faults)
    resource["spec"]["recovery"]["maxRestarts"] = 2 * FAULTS
    here.apply(resource)
    for number, (kind, (rank, _, _)) in enumerate(zip(kinds, faults, strict=True)):
        wait_until((data / f"broken/faults/{number}").exists, f"fault {number}, {kind}", 400, 0.05)
        cluster.clear_faults()
        if kind == "delete":
            here.kubectl("delete", "pod", here.pod_name(f"trainer-{rank}"), "--grace-period=1", "--wait=false")
        elif kind == "node":
            cluster.reboot_node(here.pods()[f"trainer-{rank}"]["spec"]["nodeName"])
    here.reaches("Succeeded", timeout=900)
    here.apply(training(framework, "whole", epochs, name="whole"))
    here.reaches("Succeeded", "whole", timeout=900)
    print(Counter(kinds), Counter(place for rank in sources(data / "broken") for _, place in rank))
    assert endings(data / "broken") == endings(data / "whole")
