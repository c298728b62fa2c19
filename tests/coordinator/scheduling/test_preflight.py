"""A pod that fails its own checks."""

import pytest

from paddlecrew.coordinator.failure.bad_nodes import avoided_nodes, excluded_nodes
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.failure.test_recovery import running, summary
from tests.coordinator.simulation import PROBLEMS, Simulation

each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.reason)
READ_ONLY = PROBLEMS[0]


@each_problem
@pytest.mark.parametrize("least", [2, None])
def test_a_faulty_newcomer_is_replaced_while_the_job_trains_on(problem, least):
    sim = running(trainer={"replicas": 2, "minReplicas": least}, recovery={"maxRestarts": 0})
    sim.problems["trainer-2"] = [problem] * 20
    sim.edit(trainer={"replicas": 3})
    assert (summary(sim.wait(590)), sim.status.ranks.running) == (("Running", 0, 0), 2)
    assert (sim.status.reason, sim.status.warnings[0].reason) == (problem.reason,) * 2
    assert sim.worker("trainer-2").node in avoided_nodes(sim.status)
    assert (summary(sim.wait(20)), sim.status.ranks.running) == (("Running", 1, 0), 3)


@each_problem
def test_an_elastic_job_starts_without_a_faulty_pod_even_if_that_reports_first(problem):
    sim = Simulation(trainer={"replicas": 3, "minReplicas": 2})
    sim.problems["trainer-0"] = [problem]
    for _ in range(2):
        sim.decide()
        name = sim.worker("trainer-0").name
        for step in (sim.tend, sim.hear, sim.deliver, sim.hear):
            step(name)
    sim.decide()
    assert (summary(sim.settle()), sim.status.gang.members) == (("Running", 0, 0), "1-2")


@each_problem
@pytest.mark.parametrize(("spec", "place"), [({}, "trainer-1"), ({"pserver": {}}, "pserver-0")])
def test_faulty_replacements_cost_no_restart(problem, spec, place):
    sim = running(recovery={"maxRestarts": 0}, **spec)
    sim.problems[place] = [problem] * 3
    sim.delete(sim.worker(place).name)
    assert (sim.wait(60).status.phase, sim.status.restarts, sim.problems[place]) == ("Running", 0, [])


def test_replacements_that_are_faulty_together_are_replaced_together():
    sim = running(trainer={"replicas": 9}, recovery={"maxRestarts": 0})
    for index in range(8):
        sim.problems[f"trainer-{index}"] = [READ_ONLY]
        sim.delete(sim.worker(f"trainer-{index}").name)
    assert summary(sim.wait(60)) == ("Running", 2, 0)


@pytest.mark.parametrize(("count", "phase"), [(1, "Running"), (2, "Failed")])
def test_a_lone_pod_gets_one_try_on_another_node(count, phase):
    sim = Simulation().settle()
    sim.problems["trainer-0"] = [READ_ONLY] * count
    sim.delete(sim.worker("trainer-0").name)
    assert (sim.wait(60).status.phase, sim.status.restarts) == (phase, 0)


@pytest.mark.parametrize(("count", "phase"), [(2, "Running"), (3, "Failed")])
def test_a_lone_pod_that_lands_on_the_faulty_node_again_has_not_had_that_try(count, phase):
    sim = Simulation(recovery={"maxRestarts": 0}).settle()
    sim.problems["trainer-0"] = [READ_ONLY] * count
    sim.land_replacements_on("bad")
    sim.delete(sim.worker("trainer-0").name)
    assert (sim.wait(60).status.phase, set(excluded_nodes(sim.status, sim.now))) == (phase, {"bad"})


@pytest.mark.parametrize("least", [2, None])
def test_a_problem_that_every_pod_has_is_the_jobs(least):
    sim = running(trainer={"replicas": 3, "minReplicas": least})
    for agent in sim.agents.values():
        agent.problem = READ_ONLY
    sim.exit("trainer-0", 1)
    assert (summary(sim.settle()), sim.status.reason, len(sim.created)) == (("Failed", 1, 1), READ_ONLY.reason, 3)


def test_a_node_whose_pods_fail_their_checks_twice_is_barred():
    sim = running()
    sim.problems["trainer-1"] = [READ_ONLY] * 2
    sim.land_replacements_on("bad")
    sim.delete(sim.worker("trainer-1").name)
    assert set(excluded_nodes(sim.wait(10).status, sim.now)) == {"bad"}


def test_an_elastic_job_replaces_a_faulty_pod_that_it_needs_for_want_of_room():
    sim = Simulation(trainer={"replicas": 3, "minReplicas": 2}, recovery={"maxRestarts": 0})
    sim.problems["trainer-1"], sim.waits["trainer-2"] = [READ_ONLY], Diagnosis("InsufficientGpus", "no room")
    assert (sim.wait(10).status.phase, sim.status.gang.members) == ("Running", "0-1")
