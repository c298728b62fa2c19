"""paddlecrew top, and the warning about a slow rank."""

import json

import pytest

from tests.cli.shell import paddlecrew
from tests.cluster import wait_until
from tests.jobs import job, python, script


def uneven(framework, workers, width, ranks, program="python3", name="job"):
    module = {"paddle": "paddle", "pytorch": "torch"}[framework]
    command = [program, "-c", script("uneven.py"), module, str(workers), str(width)]
    # Containers see the checkout read-only.
    env = [{"name": "PYTHONDONTWRITEBYTECODE", "value": "1"}]
    return job(
        name, framework=framework, command=command, env=env, trainer={"replicas": ranks}, volume={"output": name}
    )


def trains(status):
    return status.get("progress", {}).get("step", 0) > 20


def slow_rank_in(status):
    return next((each for each in status.get("warnings", []) if each["reason"] == "SlowRank"), None)


@pytest.mark.stand_in("the guests' kernel does not show in which system call a thread waits")
def test_the_rank_whose_loader_is_slow_is_named_and_top_shows_that_its_peer_waits(here, client, volume):
    here.apply(uneven("paddle", workers=0, width=128, ranks=2))
    here.until(trains)
    volume.write("job/slow", json.dumps({"rank": 1, "where": "loading data", "factor": 6, "spins": False}))

    def shows_it():
        peer, slow = client.top("job")
        return (slow.loading or 0) > 0.4 and (peer.waiting or 0) > 0.4 and slow

    slow = wait_until(shows_it, "top to show the wait", interval=2)
    assert slow.loading + slow.computing + slow.waiting == pytest.approx(1, abs=0.01) and slow.memory > 10**8
    named = f"trainer 1 on node {slow.node} is slow at loading data, so each step of the job takes "
    assert (
        slow_rank_in(here.until(lambda status: named in (slow_rank_in(status) or {}).get("message", "")))["rank"] == 1
    )
    assert "usage" not in json.dumps(here.status())


def test_top_shows_the_cores_and_memory_of_any_program_and_says_why_it_cannot(here, client):
    busy = """
    held = bytearray(b"x") * (200_000_000 * rank)
    while True:
        rank or time.sleep(1)
    """
    here.apply(job(command=python(busy), trainer={"processes": 2}))
    here.runs()

    def measured():
        idle, busy = json.loads(paddlecrew("top job -o json").stdout)["ranks"]
        return idle["cores"] == 0 and busy["cores"] and idle["memory"] < 200_000_000 < busy["memory"]

    wait_until(measured, "the ranks' figures", interval=2)
    assert paddlecrew("top job").stdout.split()[:5] == ["RANK", "NODE", "CORES", "MEMORY", "trainer-0"]
    client.suspend("job")
    here.reaches("Suspended")
    assert "its phase is Suspended" in paddlecrew("top job", code=4).stderr
