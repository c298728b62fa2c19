"""status.time against the marks of a Paddle script that knows nothing of it."""

import json
import os
import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

import pytest

from paddlecrew.api.status import ACTIVITIES
from tests.cluster import wait_until
from tests.e2e.outages import kill_rank
from tests.jobs import job, python

# How long the queue, the suspension, the save and 10 steps each take.
SECONDS = float(os.environ.get("ACCOUNT_SECONDS", "1"))
SOURCE = f"""
    import paddle
    def mark(kind, step):
        with open(out / "marks", "a") as file:
            print(json.dumps([time.time(), kind, attempt, step]), file=file)
    class Large:
        def __reduce__(self):
            time.sleep({SECONDS})
            return int, ()
    model = paddle.nn.Linear(2, 1)
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    path = str(out / "model.pdparams")
    done = paddle.load(path)["step"] if os.path.exists(path) else 0
    for step in range(done + 1, 21):
        time.sleep({SECONDS / 10})
        model(paddle.ones([1, 2])).sum().backward()
        optimizer.step()
        mark("step", step)
        if step == 5:
            paddle.save({{"step": step, "model": model.state_dict(), "rest": Large()}}, path)
            mark("save", step)
        if (attempt, step) in ((0, 15), (1, 17)):
            (out / f"paused-{{attempt}}").touch()
            wait_for("nothing")
"""


def account_of(marks):
    """Each mark says what the time since the one before it was spent on."""
    spent, furthest, attempts = Counter(), 0, set()
    for (before, *_), (at, kind, attempt, step) in pairwise(marks):
        if kind == "step" and attempt not in attempts:
            kind = "recovering" if attempt == 1 else "starting"
        elif kind == "step":
            kind = "repeated" if step <= furthest else "training"
        spent["saving" if kind == "save" else kind] += at - before
        furthest = max(furthest, step)
        attempts.add(attempt)
    return {name: spent[name] for name in ACTIVITIES}


@pytest.mark.stand_in("it reads the volume and the pods' clock as its own")
def test_the_account_agrees_with_a_scripts_marks_through_a_queue_a_kill_and_a_suspension(here, cluster, client):
    output, marks, doubt = cluster.create_claim(here.name) / "out", [], Counter()

    def mark(kind):
        marks.append([time.time(), kind, None, 0])

    @contextmanager
    def turning(ending, *next_ones):
        """From outside, a change can be dated only to between its cause and its first sign."""
        mark(ending)
        began = time.time()
        yield
        doubt.update(dict.fromkeys((ending, *next_ones), time.time() - began))

    def has_left_the_queue():
        return client.get("job").status.timing.activity != "queued"

    def stay_queued():
        """A reader sees the time go on, while nothing is written."""
        stored = client.get("job")
        until = stored.status.time_at().queued + SECONDS
        wait_until(lambda: client.get("job").status.time_at().queued > until, "the time in the queue")
        assert client.get("job").metadata.resource_version == stored.metadata.resource_version

    place = {"spec": {"nodeSelector": {here.name: "room"}}}
    with turning("starting", "queued"):
        client.submit(job(command=python(SOURCE), volume={"output": "out"}, template=place))
        here.waits_for("Unschedulable")
    stay_queued()
    with turning("queued", "starting"):
        cluster.api.request("PATCH", "/api/v1/nodes/node-1", {"metadata": {"labels": {here.name: "room"}}})
        wait_until(has_left_the_queue, "a node")
    wait_until((output / "paused-0").exists, "the step of the kill", 200)
    kill_rank(cluster, here.name, here.pod_name("trainer-0"))
    wait_until((output / "paused-1").exists, "the step of the suspension", 200)
    with turning("training", "repeated", "saving", "queued"):
        client.suspend("job")
        here.reaches("Suspended")
    # They go only after the suspension's last write.
    wait_until(lambda: not here.items("pods"), "the pods to go")
    stay_queued()
    with turning("queued", "starting"):
        client.resume("job")
        wait_until(has_left_the_queue, "the end of the suspension")
    status = client.wait("job").status
    mark("training")

    marks = sorted(marks + [json.loads(line) for line in (output / "marks").read_text().splitlines()])
    wall, marked = marks[-1][0] - marks[0][0], account_of(marks)
    doubt["training"] += marks[-1][0] - marks[-2][0]
    print(f"wall {wall:.3f}", f"marked {marked}", f"booked {status.time}", f"doubt {doubt}", sep="\n")
    assert (status.phase, status.attempt) == ("Succeeded", 2)

    def about(seconds, unsure):
        """News takes a moment to travel, which in a short job is more than 2%."""
        return pytest.approx(seconds, abs=0.02 * wall if SECONDS >= 10 else 0.5 + unsure)

    assert sum(status.time.seconds.values()) == about(wall, doubt["starting"] + doubt["training"])
    assert status.time.seconds == {name: about(marked[name], doubt[name]) for name in ACTIVITIES}
