import asyncio
from datetime import UTC, datetime

import pytest
from prometheus_client import CollectorRegistry

from paddlecrew.api.status import ACTIVITIES, Condition, Failure, JobStatus, Time, Timing
from paddlecrew.controller.metrics import JobMetrics, serve_metrics


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def status(phase, attempt=0, reason=None, resumed=0):
    failures = [Failure(attempt=0, reason=reason, message="", time=at(100))] if reason else []
    conditions = [Condition(type="Suspended", status="False", reason=phase, last_transition_time=at(resumed))]
    return JobStatus(phase=phase, attempt=attempt, start_time=at(0), failures=failures, conditions=conditions)


def replay(*history):
    """Takes one job's statuses with their times, and returns a reader of the metrics."""
    registry, now, before = CollectorRegistry(), [0], None
    metrics = JobMetrics(registry, lambda: now[0])
    for now[0], after in history:
        metrics.change(before, after)
        list(registry.collect())
        before = after
    return lambda name, **labels: registry.get_sample_value(f"paddlecrew_{name}", labels)


def test_a_job_with_one_fault_gives_its_times():
    read = replay(
        (0, status("Pending")),
        (7, status("Running")),
        (101, status("Restarting", 1, "NodeLost")),
        (112, status("Running", 1, "NodeLost")),
        (200, status("Succeeded", 1, "NodeLost")),
        (900, status("Succeeded", 1, "NodeLost")),
    )
    assert (read("start_seconds_sum"), read("recovery_seconds_sum")) == (7, 12)
    assert [read("job_seconds_total", phase=phase) for phase in ("Pending", "Running", "Restarting")] == [7, 182, 11]
    assert (read("jobs", phase="Succeeded"), read("jobs", phase="Running")) == (1, 0)
    assert read("restarts_total", reason="NodeLost") == 1


def counted(activity=None, since=0, **seconds):
    timing = activity and Timing(activity=activity, since=at(since))
    return JobStatus(start_time=at(0), time=Time(**seconds), timing=timing)


def seconds_after(*history):
    read = replay(*history)
    return {name: value for name in ACTIVITIES if (value := read("activity_seconds_total", activity=name))}


def test_the_seconds_are_those_of_the_account_and_never_fall():
    waiting, training = counted("queued", 0), counted("training", 30, queued=30)
    assert seconds_after((0, JobStatus()), (1, waiting), (25, waiting)) == {"queued": 25}
    stalled = counted("recovering", 40, queued=30, training=10)
    history = [(0, JobStatus()), (1, waiting), (30, training), (90, training), (100, stalled)]
    assert seconds_after(*history) == {"queued": 30, "training": 60, "recovering": 60}
    whole = {"queued": 30, "training": 200, "recovering": 65, "repeated": 5}
    assert seconds_after(*history, (300, counted(**whole)), (900, None)) == whole


@pytest.mark.parametrize("first", [counted("training", 400, training=400), status("Running")])
def test_seconds_count_from_when_this_operator_has_seen_the_account_until_the_job_is_deleted(first):
    history = [(500, first), (500, counted("training", 500, training=500)), (510, None), (600, None)]
    assert seconds_after(*history) == {"training": 10}


@pytest.mark.parametrize(
    ("job", "seconds"),
    [
        pytest.param({"attempt": 2}, 1000, id="gave way"),
        pytest.param({"attempt": 1, "reason": "NonZeroExit"}, 1000, id="prepared twice"),
        pytest.param({"resumed": 990}, 10, id="made suspended"),
        pytest.param({"attempt": 1, "reason": "NodeLost", "resumed": 990}, 10, id="suspended after a fault"),
    ],
)
def test_every_start_counts_and_a_suspension_is_part_of_no_time(job, seconds):
    read = replay((995, status("Pending", **job)), (1000, status("Running", **job)))
    assert (read("start_seconds_sum"), read("recovery_seconds_count")) == (seconds, 0)


@pytest.mark.parametrize(("reason", "label"), [("SecretOfTeamA", "Other"), (None, "Requested")])
def test_a_label_never_holds_a_ranks_own_words(reason, label):
    read = replay((0, status("Running")), (1, status("Restarting", 1, reason)))
    assert (read("restarts_total", reason=label), read("restarts_total", reason="SecretOfTeamA")) == (1, None)


def test_what_happened_before_the_operator_started_is_not_counted_again():
    read = replay((500, status("Running", 1, "NodeLost")), (510, None))
    assert [read(name) for name in ("start_seconds_count", "recovery_seconds_count")] == [0, 0]
    assert (read("restarts_total", reason="NodeLost"), read("jobs", phase="Running")) == (0, 0)


def test_the_metrics_are_also_served_where_port_forward_looks():
    async def addresses():
        runner = await serve_metrics("127.0.0.2", 0)
        bound = [address for address, _ in runner.addresses]
        await runner.cleanup()
        return bound

    assert asyncio.run(addresses()) == ["127.0.0.2", "127.0.0.1"]
