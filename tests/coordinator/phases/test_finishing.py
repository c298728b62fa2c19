import json

import pytest

from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.queueing import QueuedSimulation
from tests.coordinator.simulation import Simulation

NOTIFY = {"command": ["notify"]}


def trained(code=0, restarts=0, **spec):
    sim = Simulation(finish=NOTIFY, recovery={"maxRestarts": restarts}, **spec).settle()
    sim.exit("trainer-0", code, log_tail="x" * 1000)
    return sim.settle()


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (3, "Failed")])
def test_the_step_is_told_the_result_and_the_job_then_ends_as_it_would_without_it(code, phase):
    plain = Simulation(recovery={"maxRestarts": 0}).settle()
    plain.exit("trainer-0", code, log_tail="x" * 1000)
    wanted, sim = plain.settle().status, trained(code)
    assert (sim.status.phase, sim.status.completion_time, sim.status.holds(phase)) == ("Finishing", None, False)
    assert sim.agent("finish-0").ran_with.variables == {
        "PADDLECREW_RESULT": phase,
        "PADDLECREW_REASON": wanted.reason,
        "PADDLECREW_MESSAGE": wanted.message,
    }
    sim.exit("finish-0")
    step = sim.agent("finish-0")
    assert sim.settle().status.model_copy(update={"outcome": None, "gang": wanted.gang}) == wanted
    assert step.orders.succeeded and sim.agents == {}


def test_its_pod_is_made_only_when_the_ranks_have_freed_theirs_and_left_the_result():
    sim = Simulation(finish=NOTIFY, pserver={}, volume={}).settle()
    server, trainer = sim.agent("pserver-0"), sim.agent("trainer-0")
    trainer.dawdles = True
    sim.exit("trainer-0")
    assert sim.settle().status.message == "Waiting for the ranks' pods to end."
    assert "finish" not in {worker.role for worker in sim.workers.values()}
    left = json.loads(server.orders.result or trainer.orders.result)["status"]
    assert (left["phase"], left["ranks"]["succeeded"], "completionTime" in left) == ("Succeeded", 1, True)
    assert left["warnings"][-1]["reason"] == "FinishUnknown" and not sim.status.warnings
    assert sim.wait(46).agent("finish-0").report.ranks


def test_a_step_that_fails_is_tried_again_alone_and_then_fails_a_job_that_had_succeeded():
    sim = trained(restarts=1)
    sim.exit("finish-0", 2)
    assert (sim.settle().status.phase, sim.status.restarts) == ("Finishing", 1)
    sim.exit("finish-0", 2)
    status = sim.settle().status
    assert (status.phase, status.outcome.phase, status.ranks.succeeded, len(sim.created)) == (
        "Failed",
        "Succeeded",
        1,
        2,
    )
    assert status.message.startswith("The training succeeded, but the finish step on node node-2 ")


def test_the_cause_of_a_failed_training_outlasts_the_failures_of_its_step():
    sim = trained(3)
    cause = sim.status.last_failure
    for _ in range(5):
        sim.end(sim.worker("finish-0").name, Termination("Evicted", "was evicted", disruption=True))
        assert sim.wait(130).status.phase == "Finishing"
    sim.exit("finish-0", 2)
    status = sim.settle().status
    assert (status.phase, status.reason, status.failures) == ("Failed", cause.reason, [cause])
    assert [(each.reason, each.message[:15]) for each in status.warnings] == [("FinishFailed", "the finish step")]


@pytest.mark.parametrize("spec", [{"activeDeadlineSeconds": 5}, {"prepare": {"command": ["make"]}}])
def test_it_runs_although_no_rank_ever_did(spec):
    sim = Simulation(finish=NOTIFY, recovery={"maxRestarts": 0}, **spec)
    sim.waits["trainer-0"] = Diagnosis("ImagePullFailed", "cannot pull")
    if sim.settle().status.started:
        sim.exit("prepare-0", 1)
    assert sim.wait(600).agent("finish-0").ran_with.variables["PADDLECREW_RESULT"] == "Failed"
    sim.exit("finish-0")
    assert (sim.settle().status.phase, sim.status.warnings) == ("Failed", None)


def test_a_job_that_is_refused_a_folder_runs_no_step_in_it():
    owner = Simulation("first", volume={"output": "out"})
    owner.waits["trainer-0"] = Diagnosis("Unschedulable", "no room")
    late = Simulation("second", volume={"output": "out"}, finish=NOTIFY)
    owner.neighbours, late.neighbours = [late], [owner]
    owner.settle()
    assert (late.settle().status.reason, late.created, owner.settle().status.phase) == ("OutputInUse", [], "Pending")


def test_a_new_operator_does_not_take_the_ranks_success_for_the_steps():
    sim = trained()
    sim.restart_host()
    assert sim.decide().status.phase == "Finishing"


@pytest.mark.parametrize(("edit", "phase"), [({}, "Finishing"), ({"finish": None}, "Succeeded")])
def test_a_suspended_step_goes_on_without_training_again_or_can_be_removed(edit, phase):
    sim = trained()
    sim.edit(suspend=True)
    assert (sim.settle().status.phase, sim.agents) == ("Suspended", {})
    sim.edit(suspend=False, **edit)
    assert (sim.settle().status.phase, sum("trainer" in name for name in sim.created)) == (phase, 1)


def test_it_queues_in_a_group_of_its_own():
    sim = QueuedSimulation(system="kueue", prepare={"command": ["make"]}, finish=NOTIFY).settle()
    for place in ("prepare-0", "trainer-0", "finish-0"):
        sim.exit(place)
        sim.settle()
    groups = {worker.role: worker.group for worker in sim.workers.values()}
    assert [group.phase for group in groups.values()] == ["Preparing", "Running", "Finishing"]
    assert (len({group.name for group in groups.values()}), sim.status.phase, sim.reserved) == (3, "Succeeded", set())
