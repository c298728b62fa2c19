import pytest

from paddlecrew.api.spec import KUEUE_LABEL
from tests.coordinator.queueing import QueuedSimulation

every_system = pytest.mark.parametrize("system", ["kueue", "volcano"])


def groups(sim):
    return {worker.group for worker in sim.workers.values()}


@every_system
def test_a_queued_job_says_so_and_its_deadline_stands_still(system):
    sim = QueuedSimulation(system, trainer={"replicas": 2}, activeDeadlineSeconds=60)
    sim.full = True
    assert (sim.wait(5000).status.phase, sim.status.reason, len(sim.created)) == ("Pending", "Queued", 2)
    sim.full = False
    assert sim.settle().status.phase == "Running"


def test_preemption_costs_no_restart_and_the_job_queues_again():
    sim = QueuedSimulation(trainer={"replicas": 2}, recovery={"maxRestarts": 0}).settle()
    sim.full = True
    sim.preempt()
    assert (sim.settle().status.reason, [each.reason for each in sim.status.failures]) == ("Queued", ["Preempted"])
    sim.full = False
    assert (sim.settle().status.phase, sim.status.restarts, sim.status.attempt) == ("Running", 0, 1)


@every_system
def test_a_job_that_loses_one_pod_keeps_its_admission(system):
    sim = QueuedSimulation(system, trainer={"replicas": 2}).settle()
    before, sim.full = groups(sim), True
    sim.delete(sim.worker("trainer-1").name)
    assert (sim.settle().status.phase, groups(sim), len(sim.created)) == ("Running", before, 3)


def test_a_pod_that_is_stuck_on_a_lost_node_holds_up_neither_the_job_nor_the_quota():
    sim = QueuedSimulation(trainer={"replicas": 2}).settle()
    (before,) = groups(sim)
    sim.agent("trainer-1").cut_off = True
    sim.change_worker(sim.worker("trainer-1").name, unreachable=True)
    assert (sim.wait(20).status.phase, sim.status.attempt) == ("Running", 1)
    assert len(sim.reserved) == 1 and before not in sim.reserved


@every_system
@pytest.mark.parametrize("replicas", [1, 3])
def test_a_resized_job_queues_again_at_its_new_size(system, replicas):
    sim = QueuedSimulation(system, trainer={"replicas": 2}).settle()
    sim.edit(trainer={"replicas": replicas})
    assert (sim.settle().status.replicas, sim.status.failures) == (replicas, [])
    assert [group.trainers for group in sim.reserved] == [replicas]


@every_system
def test_the_prepare_step_is_admitted_alone_and_keeps_its_pod(system):
    sim = QueuedSimulation(system, trainer={"replicas": 2}, prepare={"command": ["make"]}).settle()
    assert [group.trainers for group in sim.reserved] == [0]
    sim.exit("prepare-0")
    assert [group.trainers for group in sim.settle().reserved] == [2]
    assert sim.worker("prepare-0").released and not sim.decide().reservations.abandoned


@every_system
@pytest.mark.parametrize("end", ["Suspended", "Succeeded", "Failed"])
def test_the_quota_is_free_once_a_job_is_suspended_or_has_ended(system, end):
    sim = QueuedSimulation(system, pserver={}, recovery={"maxRestarts": 0}).settle()
    if end == "Suspended":
        sim.edit(suspend=True)
    else:
        sim.exit("trainer-0", int(end == "Failed"))
    assert (sim.settle().status.phase, sim.reserved) == (end, set())


def test_a_new_queue_moves_a_waiting_job_and_leaves_a_running_one_alone():
    sim = QueuedSimulation(trainer={"replicas": 2})
    sim.full = True
    sim.settle().job.metadata.labels = {KUEUE_LABEL: "second"}
    assert {group.queue for group in groups(sim.settle())} == {"second"}
    sim.full = False
    attempt = sim.settle().status.attempt
    sim.job.metadata.labels = {KUEUE_LABEL: "third"}
    assert (sim.settle().status.phase, sim.status.attempt) == ("Running", attempt)
