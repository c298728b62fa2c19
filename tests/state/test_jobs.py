"""Real ranks that are killed. `make frameworks` runs the same with PyTorch."""
# ruff: noqa: F811

import os
import signal
import subprocess

import pytest

from tests.cluster import wait_until
from tests.jobs import ROOT
from tests.local.conftest import runs  # noqa: F401
from tests.state.jobs import PYTHONS, SCRIPT, endings, finish, logs, sources, training

pytestmark = pytest.mark.slow


@pytest.fixture
def framework():
    return os.environ.get("STATE_FRAMEWORK", "paddle")


def test_a_job_ends_as_an_unbroken_one_after_a_lost_pod_and_a_kill_inside_a_commit(runs, framework):
    assert finish(runs, training(framework, "whole", "--epochs=12"))["attempt"] == 0
    faults = [(0, "pod", 21), (1, "commit", 1)]
    status = finish(runs, training(framework, "broken", "--epochs=12", "--pause=0.02", faults=faults))
    assert (status["phase"], status["attempt"], status.get("warnings")) == ("Succeeded", 2, None)
    assert endings(runs.folder / "broken") == endings(runs.folder / "whole")
    first, second = sources(runs.folder / "broken")
    assert [place for _, place in first] == ["the memory of rank 1", "its own memory"]
    assert [place for _, place in second] == ["its own memory", "the memory of rank 0"]
    assert 0 < first[0][0] < first[1][0] == second[1][0] == status["resumed"]["step"]
    used = {line.split("=")[1].split(":")[0] for line in variables(runs.folder) if "_STATE_CACHE=" in line}
    assert used and not any(map(os.path.exists, used))


def variables(folder):
    return [line for path in folder.glob("*/logs/*/env.log") for line in path.read_text().splitlines()]


def test_a_stop_loses_no_step_and_a_retry_goes_on_with_fewer_ranks(runs, framework):
    output = runs.folder / "out"
    run = runs.start(training(framework, "out", "--epochs=10000"))
    wait_until(lambda: "step 24" in "".join(logs(output)), "some steps", 200)
    run.send_signal(signal.SIGINT)
    run.communicate()
    last = int(logs(output)[0].rpartition("step ")[2].split()[0])
    epochs = last // 16 + 5
    status = finish(runs, training(framework, "out", f"--epochs={epochs}", replicas=1), "--retry")
    ((step, place),) = sources(output)[0]
    assert (status["phase"], place, status["resumed"]["argumentsChanged"]) == ("Succeeded", "the volume", True)
    assert last <= step <= last + 8
    # Each rank of two had 16 batches in a pass, and one alone has 32.
    left = (epochs - (step - 1) // 16) * 32 - 2 * ((step - 1) % 16 + 1)
    assert f"rank 0 ends at {step + left} " in logs(output)[0]


def test_shards_that_a_pod_has_taken_with_it_come_from_the_volume(runs, framework):
    finish(runs, training(framework, "whole", "--sharded"))
    status = finish(runs, training(framework, "broken", "--sharded", "--pause=0.05", faults=[(1, "pod", 30)]))
    assert (status["phase"], sources(runs.folder / "broken")[1][0][1]) == ("Succeeded", "the volume")
    assert endings(runs.folder / "broken") == endings(runs.folder / "whole")


def test_a_stop_after_the_loop_writes_the_latest_snapshot_and_waits_for_no_commit(runs, framework):
    output = runs.folder / "out"
    run = runs.start(training(framework, "out", "--linger=600"))
    wait_until(lambda: "".join(logs(output)).count("ends at") == 2, "the loop's end", 200)
    run.send_signal(signal.SIGINT)
    assert "before it could save" not in str(run.communicate())
    newest = max(output.glob("state-*/*/step-*"))
    assert int(newest.name.split("-")[1]) > 1 and sorted(os.listdir(newest)) == ["rank-0", "rank-1"]


def test_loaders_with_workers_or_generators_go_on_in_order(tmp_path, framework):
    env = {**os.environ, "PYTHONPATH": str(ROOT / "operator"), "PADDLECREW_STATE_CACHE": str(tmp_path / "memory")}
    command = [PYTHONS[framework], SCRIPT.with_name("state_loaders.py"), framework]
    assert subprocess.run(command, cwd=tmp_path, env=env).returncode == 0
