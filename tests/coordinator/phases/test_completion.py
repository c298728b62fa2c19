import json
from dataclasses import replace

import pytest

from paddlecrew.protocol.messages import Diagnosis, RankProgress
from tests.coordinator.simulation import Simulation


def test_a_job_succeeds_only_when_every_trainer_rank_has():
    sim = Simulation(trainer={"replicas": 2, "gpu": 2}, pserver={}).settle()
    for place, local in [("trainer-0", 0), ("trainer-0", 1), ("trainer-1", 1)]:
        sim.exit(place, local=local)
    ranks = sim.settle().status.ranks
    assert (sim.status.phase, ranks.running_indexes, ranks.succeeded_indexes) == ("Running", "2", "0-1,3")
    sim.exit("trainer-1")
    assert sim.settle().status.holds("Succeeded")
    assert sim.agents == {}
    assert [worker.released and not worker.deleting for worker in sim.workers.values()] == [True] * 3


def test_trainers_start_only_when_all_pservers_listen():
    sim = Simulation(pserver={"replicas": 2})
    sim.decide()
    sim.tend(sim.worker("pserver-1").name)
    sim.agent("pserver-1").listens = False
    assert sim.settle().agent("trainer-0").report.ranks == []
    sim.agent("pserver-1").change(0, listened=True)
    assert sim.settle().status.ranks.running == 1


def test_a_pserver_that_a_trainer_shuts_down_is_no_failure():
    sim = Simulation(pserver={}).settle()
    sim.exit("pserver-0")
    assert (sim.settle().status.phase, sim.status.attempt) == ("Running", 0)


def test_idle_leftovers_hold_the_job_while_any_rank_still_works():
    sim = Simulation(trainer={"replicas": 2}).settle()
    sim.agent("trainer-0").change(0, state="idle")
    assert sim.settle().status.phase == "Running"
    sim.agent("trainer-0").change(0, state="running", leftover="rsync")
    sim.exit("trainer-1")
    assert (sim.settle().status.phase, "waiting for rsync" in sim.status.message) == ("Running", True)
    sim.agent("trainer-0").change(0, state="idle")
    assert (sim.settle().status.phase, sim.status.ranks.succeeded) == ("Succeeded", 2)


def test_a_pod_whose_ranks_have_finished_may_be_lost_even_while_the_host_is_away():
    sim = Simulation(trainer={"replicas": 2}).settle()
    sim.exit("trainer-0")
    sim.settle().delete(sim.worker("trainer-0").name)
    sim.settle().restart_host()
    sim.exit("trainer-1")
    assert (sim.settle().status.phase, sim.status.attempt) == ("Succeeded", 0)


def test_prepare_runs_once_and_alone():
    sim = Simulation(prepare={"command": ["make"]}, trainer={"gpu": 1}).settle()
    assert (sim.status.phase, [worker.role for worker in sim.workers.values()]) == ("Preparing", ["prepare"])
    sim.exit("prepare-0")
    assert sim.settle().status.phase == "Running"
    for suspend in (True, False):
        sim.edit(suspend=suspend)
        sim.settle()
    assert (sim.status.phase, sum("prepare" in name for name in sim.created)) == ("Running", 1)


def test_a_problem_in_one_pod_keeps_every_rank_from_starting():
    sim = Simulation(trainer={"replicas": 2})
    sim.decide()
    for name in sim.workers:
        sim.tend(name)
    agents = list(sim.agents.values())
    agents[1].problem = Diagnosis("MissingData", "the volume lacks vocab.txt", retry=False)
    assert (sim.settle().status.phase, sim.status.reason) == ("Failed", "MissingData")
    assert [agent.report.ranks for agent in agents] == [[], []]


def test_a_pod_that_lingers_after_the_end_is_removed():
    sim = Simulation(pserver={}).settle()
    sim.agent("pserver-0").dawdles = True
    sim.exit("trainer-0")
    assert not sim.wait(40).worker("pserver-0").deleting
    assert sim.wait(10).worker("pserver-0").deleting


def test_one_agent_leaves_the_result_without_the_values_of_variables():
    sim = Simulation(trainer={"replicas": 3}, volume={}, env=[{"name": "KEY", "value": "hunter2"}]).settle()
    agents = list(sim.agents.values())
    for index in range(3):
        sim.exit(f"trainer-{index}")
    sim.settle()
    (result,) = [agent.orders.result for agent in agents if agent.orders.result]
    assert json.loads(result)["status"]["phase"] == "Succeeded"
    assert "KEY" in result and "hunter2" not in result


def test_progress_follows_the_slowest_rank_that_still_runs_and_prefers_what_ranks_report():
    sim = Simulation(trainer={"replicas": 3}).settle()
    for index, step in enumerate([50, 20, 30]):
        progress = RankProgress(step=step, samples_per_second=10, steps_per_second=step, inferred=True)
        sim.agent(f"trainer-{index}").change(0, progress=progress)
    sim.exit("trainer-1")
    shown = sim.settle().status.progress
    assert (shown.step, shown.steps_per_second, shown.samples_per_second) == (30, 30, 20)
    sim.agent("trainer-0").change(0, progress=RankProgress(step=200))
    assert sim.settle().status.progress.step == 200


def test_a_warning_is_kept_once_with_its_first_time_until_a_later_attempt_repeats_it():
    sim = Simulation(trainer={"replicas": 2}).settle()
    sim.agent("trainer-1").change(0, warnings=[Diagnosis("StartedOver", "started from scratch")])
    (first,) = sim.settle().status.warnings
    sim.wait(60).exit("trainer-0", 1)
    assert sim.wait(60).status.warnings == [first] and first.message == "In attempt 0, trainer 1 started from scratch."
    sim.agent("trainer-0").change(0, warnings=[Diagnosis("StartedOver", "started from scratch")])
    (second,) = sim.settle().status.warnings
    assert (second.rank, second.time > first.time) == (0, True)


def test_progress_takes_the_lowest_ranks_metrics_the_slowest_ranks_step_and_sums_the_rates():
    sim = Simulation(trainer={"replicas": 2}, passes=10).settle()
    first = RankProgress(step=12, pass_=2, samples_per_second=100, metrics={"loss": 0.5})
    sim.agent("trainer-0").change(0, progress=first)
    sim.agent("trainer-1").change(0, progress=replace(first, step=11, metrics={"loss": 9, "accuracy": 0.9}))
    assert sim.settle().status.progress.to_json() == {
        "pass": 2,
        "passes": 10,
        "step": 11,
        "metrics": {"loss": 0.5, "accuracy": 0.9},
        "samplesPerSecond": 200,
        "summary": "pass 2/10, step 11",
    }


def test_a_job_that_only_trains_changes_nothing_in_its_status():
    sim = Simulation(trainer={"replicas": 2}).settle()
    before = sim.status
    sim.wait(3600).restart_host()
    assert sim.decide().status == before
    assert sim.wait(3600).settle().status == before


def test_the_result_is_left_even_if_the_host_restarts_right_after_storing_it():
    sim = Simulation(volume={}).settle()
    sim.exit("trainer-0")
    sim.hear(sim.worker("trainer-0").name)
    assert sim.decide().status.finished
    sim.restart_host()
    assert [bool(orders.result) for orders in sim.decide().orders.values()] == [True]


def test_a_last_loss_that_is_not_finite_fails_the_job_without_a_restart():
    sim = Simulation(trainer={"replicas": 2}, recovery={"rules": [{"reasons": ["LossNotFinite"], "action": "Restart"}]})
    sim.settle().exit("trainer-1", progress=RankProgress(step=2, loss_not_finite=True))
    sim.settle().delete(sim.worker("trainer-1").name)
    sim.settle().restart_host()
    sim.exit("trainer-0")
    status = sim.settle().status
    assert (status.phase, status.reason, status.attempt, status.failures[0].rank) == ("Failed", "LossNotFinite", 0, 1)


@pytest.mark.parametrize(("metrics", "phase"), [({}, "Failed"), ({"loss": 0.5}, "Succeeded")])
def test_only_a_finite_loss_of_a_later_attempt_makes_up_for_it(metrics, phase):
    sim = Simulation(trainer={"replicas": 2}).settle()
    sim.exit("trainer-1", progress=RankProgress(step=2, loss_not_finite=True))
    sim.settle().exit("trainer-0", 1)
    sim.settle().exit("trainer-0")
    sim.exit("trainer-1", progress=RankProgress(step=2, metrics=metrics))
    assert sim.settle().status.phase == phase
