import asyncio
from datetime import UTC, datetime

import pytest
from prometheus_client import CollectorRegistry

from paddlecrew.api.status import Condition, Failure, JobStatus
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
