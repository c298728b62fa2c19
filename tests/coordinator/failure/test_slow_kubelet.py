"""A real kubelet takes its time to start a pod, and tells of its end in steps."""

from dataclasses import replace

import pytest

from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.simulation import Simulation

KILLED = Termination("OutOfMemory", "was killed")
EVICTED = Termination("Evicted", "was evicted", disruption=True)


class SlowStart(Simulation):
    """Trainer 1 gets a node, and no more."""

    complaint = None

    def tend(self, name):
        worker = self.workers[name]
        if worker.index != 1 or worker.deleting:
            super().tend(name)
        elif not worker.node:
            self.change_worker(name, node="slow", scheduled_at=self.now, waiting=self.complaint)


def reasons(sim):
    return [failure.reason for failure in sim.status.failures], sim.status.restarts


@pytest.mark.parametrize(
    ("complaint", "minutes"), [(None, 240), ("ChangingOwnership", 240), ("ImagePullFailed", 15), ("MountFailed", 15)]
)
def test_a_pod_that_is_being_set_up_gets_longer_than_one_in_trouble(complaint, minutes):
    sim = SlowStart(trainer={"replicas": 2})
    sim.complaint = complaint and Diagnosis(complaint, "waits")
    assert reasons(sim.wait(minutes * 60 - 1)) == ([], 0)
    assert reasons(sim.wait(2)) == ([complaint or "NotReady"], 1)


def test_an_elastic_job_does_not_wait_hours_for_a_slow_pod():
    sim = SlowStart(trainer={"replicas": 2, "minReplicas": 1}).wait(901)
    assert (sim.status.phase, sim.status.replicas, reasons(sim)) == ("Running", 1, ([], 0))


@pytest.mark.parametrize(("verdict", "result"), [(EVICTED, (["Evicted"], 0)), (None, (["OutOfMemory"], 1))])
def test_a_kill_before_the_start_is_judged_once_the_pod_is_down_or_after_a_minute(verdict, result):
    sim = SlowStart(trainer={"replicas": 2}).settle()
    name = sim.worker("trainer-0").name
    sim.agents[name].cut_off = True
    sim.received[name] = replace(sim.received[name], silent_since=sim.now, hung_up=True)
    sim.change_worker(name, termination=KILLED)
    assert reasons(sim.wait(30)) == ([], 0)
    if verdict:
        sim.end(name, verdict)
    assert reasons(sim.wait(31)) == result


def test_a_node_that_is_off_before_it_has_told_of_its_shutdown_costs_no_restart():
    sim = Simulation(trainer={"replicas": 2}).settle()
    name, agent = sim.worker("trainer-0").name, sim.agent("trainer-0")
    agent.report = replace(agent.report, leaving_at=sim.now)
    sim.settle()
    agent.cut_off = True
    sim.change_worker(name, termination=Termination("AgentExited", "lost its agent", exit_code=143))
    assert reasons(sim.wait(61)) == (["PodDeleted"], 0)
