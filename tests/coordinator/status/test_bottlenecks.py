import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlecrew.agent.metrics.step_parts import StepWindow, Totals
from paddlecrew.protocol.messages import StepParts, Steps, Usage
from tests.coordinator.simulation import Simulation

# The seconds of loading, computing and waiting.
WELL, WAITS, COMPUTES, LOADS = (1, 8, 1), (1, 8, 11), (1, 18, 1), (11, 8, 1)


def steps(newer, older=None):
    halves = [StepParts(*(older or newer)), StepParts(*newer)]
    return Usage(steps=Steps(halves[1], halves[1].seconds, halves))


def report(job, *usages):
    for index, usage in enumerate(usages):
        job.agent(f"trainer-{index}").change(0, usage=usage if isinstance(usage, Usage) else steps(usage))
    return [(each.reason, each.rank, each.message) for each in job.settle().status.warnings or ()]


def running(ranks, **spec):
    return Simulation(trainer={"replicas": ranks}, **spec).settle()


@pytest.mark.parametrize(
    ("usages", "rank", "words"),
    [
        ((WAITS, WAITS, COMPUTES), 2, "computing, so each step of the job takes 2.0 times as long"),
        ((LOADS, WAITS), 0, "loading data, so each step of the job takes 2.0 times as long"),
        (((1, 19, 0), (11, 9, 0), (1, 19, 0)), 1, "loading data, so each step of the job takes 2.0 times as long"),
    ],
    ids=["computing", "loading", "loading, beside peers that spin for their GPUs"],
)
def test_the_rank_that_its_peers_wait_for_is_named_with_its_node_and_cause(usages, rank, words):
    job = running(len(usages))
    lead = f"In attempt 0, trainer {rank} on node {job.worker(f'trainer-{rank}').node} is slow at"
    assert report(job, *usages) == [("SlowRank", rank, f"{lead} {words}; on a cluster, see `paddlecrew top job`.")]


@pytest.mark.parametrize(
    "usages",
    [
        (WELL, WELL, (1.4, 8.4, 0.2)),
        (steps(WAITS, older=WELL), steps(COMPUTES, older=WELL)),
        ((1, 4, 5), (1, 4, 5), (1, 28, 1)),
        (COMPUTES, Usage(), Usage(), WAITS),
    ],
    ids=["a little", "for a moment", "in another stage than its peers' reports", "most unknown"],
)
def test_no_rank_is_named_without_evidence(usages):
    assert report(running(len(usages)), *usages) == []


def test_a_rank_that_loads_more_but_has_time_to_spare_is_not_the_slow_one():
    assert [rank for _, rank, _ in report(running(2), WELL, (3, 1, 6))] == [0]


def test_a_slow_trainer_of_a_job_with_pservers_holds_nobody_up():
    assert report(running(2, pserver={}), WAITS, COMPUTES) == []


def test_a_warning_stays_as_it_is_until_another_rank_or_cause_is_to_blame():
    job = running(5)
    first = report(job, WAITS, WAITS, WAITS, (1, 17, 2), COMPUTES)
    assert report(job, WAITS, WAITS, WAITS, (1, 19, 0), (1, 16, 3)) == first and first[0][1] == 4
    assert "loading data" in report(job, WAITS, WAITS, WAITS, WAITS, (10, 9, 1))[0][2]
    assert [rank for _, rank, _ in report(job, WAITS, COMPUTES, WAITS, WAITS, WAITS)] == [1]


def test_a_job_whose_ranks_mostly_wait_for_data_is_told_so_once():
    job = running(2)
    assert report(job, (4, 6, 0), (4, 6, 0)) == []
    ((reason, rank, message),) = report(job, (7, 3, 0), (7, 3, 0))
    assert (reason, rank) == ("WaitsForData", None) and "70% of each step goes to loading data" in message
    assert report(job, (8, 2, 0), (8, 2, 0)) == [(reason, rank, message)]


def test_a_rank_whose_waits_cannot_be_seen_is_not_taken_for_one_that_never_waits():
    blind = Usage(steps=replace(steps(COMPUTES).steps, sees_waits=False))
    assert report(running(3), WAITS, WAITS, blind) == []


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize(("factor", "is_slow"), [(1, 0), (2, 1)])
def test_long_batches_of_any_length_make_no_rank_seem_slow_but_do_not_hide_one(ranks, factor, is_slow):
    chance, named = random.Random(0), []
    for _ in range(100):
        windows = [StepWindow() for _ in range(ranks)]
        for _ in range(16 * factor**2):
            own = [chance.uniform(1, 3) / factor**2 * (factor if rank == 1 else 1) for rank in range(ranks)]
            for window, seconds in zip(windows, own, strict=True):
                window.add(Totals(1, max(own), 0, max(own) - seconds))
        named.append(
            [rank for _, rank, _ in report(running(ranks), *(Usage(steps=each.summary()) for each in windows))]
        )
    assert all(each in ([], [1] * is_slow) for each in named) and named.count([1]) >= 90 * is_slow


PARTS = st.builds(StepParts, st.floats(), st.floats(), st.floats())


@given(st.lists(st.builds(Steps, PARTS, st.floats(), st.lists(PARTS, max_size=3)), min_size=2, max_size=2))
def test_no_figures_that_ranks_make_up_disturb_the_job(said):
    job = running(2)
    assert all("nan" not in message for _, _, message in report(job, *(Usage(steps=each) for each in said)))
    assert job.status.phase == "Running"
