import pytest

from tests.coordinator.simulation import Simulation


def beside(first, name="second", **volume):
    second = Simulation(name, volume=volume)
    second.now, second.neighbours, first.neighbours = first.now + 1, [first], [second]
    return second


@pytest.mark.parametrize(
    ("volume", "refused"),
    [
        ({"output": "team/out"}, True),
        ({"output": "team//out/"}, True),
        ({"subPath": "team", "output": "out"}, True),
        ({"output": "team/out2"}, False),
        ({"claimName": "other", "output": "team/out"}, False),
    ],
)
def test_a_second_job_on_a_folder_fails_before_it_has_a_pod(volume, refused):
    first = Simulation("first", volume={"output": "team/out"}).settle()
    second = beside(first, **volume).settle()
    assert (second.status.reason == "OutputInUse", not second.created) == (refused, refused)
    assert (first.settle().status.phase, first.status.attempt) == ("Running", 0)


def test_a_job_keeps_its_folder_through_restarts_and_suspensions_until_it_ends():
    first = Simulation("first", volume={}).settle()
    folder = first.status.output_dir
    first.edit(suspend=True)
    assert first.settle().status.phase == "Suspended"
    assert "The job first has not ended" in beside(first, output=folder).settle().status.message
    first.edit(suspend=False)
    first.settle().exit("trainer-0")
    assert first.settle().status.phase == "Succeeded"
    assert beside(first, output=folder).settle().status.phase == "Running"


def test_an_older_job_that_has_never_run_does_not_displace_one_that_has():
    older = Simulation("older", volume={"output": "out"}, suspend=True).settle()
    newer = beside(older, output="out").settle()
    newer.exit("trainer-0", 1)
    older.edit(suspend=False)
    newer.settle()
    assert older.settle().status.reason == "OutputInUse"
    assert newer.settle().status.phase == "Running"


def test_the_pod_of_a_node_that_was_given_up_is_told_so():
    sim = Simulation().settle()
    stale = sim.worker("trainer-0").name
    sim.agents[stale].cut_off = True
    sim.change_worker(stale, unreachable=True)
    sim.settle().now += 60
    sim.settle()
    assert (sim.status.attempt, sim.orders[stale].action, sim.orders[stale].attempt) == (1, "exit", 1)
