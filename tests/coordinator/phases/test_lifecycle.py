import pytest

from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.simulation import Simulation

NO_GPUS = Diagnosis("InsufficientGpus", "the scheduler says: 0/2 nodes are available")
NO_IMAGE = Diagnosis("ImagePullFailed", "cannot pull the image x")


def test_suspending_frees_every_pod_and_resuming_is_no_restart():
    sim = Simulation(trainer={"replicas": 2}, pserver={}).settle()
    sim.edit(suspend=True)
    assert (sim.settle().status.phase, sim.workers, sim.status.holds("Suspended")) == ("Suspended", {}, True)
    sim.edit(suspend=False)
    status = sim.settle().status
    assert (status.phase, status.attempt, status.restarts, status.failures) == ("Running", 1, 0, [])


def test_a_job_that_starts_suspended_makes_no_pods():
    sim = Simulation(suspend=True).settle()
    assert (sim.status.phase, sim.status.attempt, sim.created) == ("Suspended", 0, [])


def test_an_edit_under_a_suspension_that_the_host_never_saw_replaces_the_pods():
    sim = Simulation().settle()
    sim.edit(command=["other"], trainer={"processes": 2})
    assert (sim.settle().status.ranks.running, sim.status.restarts) == (2, 0)
    assert [worker.revision for worker in sim.workers.values()] == [sim.job.spec.revision]


def test_the_deadline_counts_neither_suspension_nor_queueing():
    sim = Simulation(activeDeadlineSeconds=100)
    sim.waits["trainer-0"] = NO_GPUS
    sim.wait(1000).waits.clear()
    sim.wait(60).edit(suspend=True)
    sim.wait(1000).edit(suspend=False)
    assert sim.wait(39).status.phase == "Running"
    assert (sim.wait(2).status.phase, sim.status.reason, sim.agents) == ("Failed", "DeadlineExceeded", {})


def test_a_finished_job_is_deleted_after_its_ttl_and_is_otherwise_final():
    sim = Simulation(ttlSecondsAfterFinished=100).settle()
    sim.exit("trainer-0")
    sim.settle().edit(suspend=True, trainer={"replicas": 5})
    assert (sim.wait(99).status.phase, sim.deleted, len(sim.created)) == ("Succeeded", False, 1)
    assert {condition.observed_generation for condition in sim.status.conditions} == {2}
    assert sim.wait(2).deleted


def test_a_wait_says_what_the_pod_needs_and_ends_by_itself():
    sim = Simulation(trainer={"replicas": 3, "gpu": 8, "memory": "1Gi"})
    sim.waits = {"trainer-1": NO_GPUS, "trainer-2": NO_GPUS}
    assert (sim.wait(800).status.phase, sim.status.reason) == ("Pending", "InsufficientGpus")
    assert sim.status.message == (
        "2 pods wait: trainer pod 1 needs 8 nvidia.com/gpu, 1Gi of memory, "
        "and the scheduler says: 0/2 nodes are available; "
        "wait for room, lower trainer.replicas with `paddlecrew scale`, or set trainer.minReplicas."
    )
    sim.waits.clear()
    assert (sim.settle().status.phase, sim.status.reason, sim.status.attempt) == ("Running", "", 0)


def test_a_pod_that_holds_a_node_but_never_starts_is_given_up():
    sim = Simulation(recovery={"maxRestarts": 0})
    sim.waits["trainer-0"] = NO_IMAGE
    sim.settle().change_worker(sim.worker("trainer-0").name, scheduled_at=sim.now)
    assert (sim.wait(899).status.phase, sim.status.reason) == ("Pending", "ImagePullFailed")
    assert (sim.wait(2).settle().status.phase, sim.status.reason, sim.workers) == ("Failed", "ImagePullFailed", {})


@pytest.mark.parametrize(("retry", "phase"), [(True, "Pending"), (False, "Failed")])
def test_an_obstacle_is_waited_out_unless_it_is_final(retry, phase):
    sim = Simulation()
    sim.obstacle = Diagnosis("Refused", "no", retry)
    assert (sim.wait(86_400).status.phase, sim.status.reason) == (phase, "Refused")


def test_scaling_up_trains_on_until_the_new_pods_are_ready():
    sim = Simulation(trainer={"replicas": 2}).settle()
    sim.waits["trainer-3"] = NO_GPUS
    sim.edit(trainer={"replicas": 4})
    assert (sim.wait(600).status.attempt, sim.status.ranks.running) == (0, 2)
    assert sim.status.message.startswith("Training on 2 of 4 pods.")
    sim.waits.clear()
    assert (sim.settle().status.attempt, sim.status.ranks.running, sim.status.restarts) == (1, 4, 0)


def test_scaling_down_lets_the_ranks_save_before_their_pods_go():
    sim = Simulation(trainer={"replicas": 3}).settle()
    sim.agent("trainer-0").dawdles = True
    sim.edit(trainer={"replicas": 1})
    assert not any(worker.deleting for worker in sim.wait(5).workers.values())
    sim.agent("trainer-0").dawdles = False
    assert (sim.settle().status.ranks.summary, len(sim.workers), sim.status.failures) == ("1/1 running", 1, [])


def test_an_elastic_job_runs_with_the_pods_it_gets_and_grows():
    sim = Simulation(trainer={"replicas": 4, "minReplicas": 2, "gpu": 2})
    sim.waits = dict.fromkeys(["trainer-0", "trainer-1", "trainer-2"], NO_GPUS)
    assert sim.wait(60).status.phase == "Pending"
    del sim.waits["trainer-1"]
    assert (sim.settle().status.gang.members, sim.status.ranks.running_indexes) == ("1,3", "0-3")
    del sim.waits["trainer-0"]
    assert sim.wait(20).status.replicas == 2
    assert sim.wait(20).status.replicas == 3
    sim.waits.clear()
    assert (sim.settle().status.replicas, sim.status.attempt, sim.status.restarts) == (4, 2, 0)


def test_an_elastic_job_shrinks_when_a_lost_pod_finds_no_room():
    sim = Simulation(trainer={"replicas": 2, "minReplicas": 1}).settle()
    sim.waits["trainer-0"] = NO_GPUS
    sim.delete(sim.worker("trainer-0").name)
    assert (sim.wait(10).status.phase, sim.status.gang.members) == ("Running", "1")


@pytest.mark.parametrize("still_suspended", [True, False])
def test_a_rank_that_aborts_because_we_stopped_its_peer_is_no_failure(still_suspended):
    sim = Simulation(trainer={"replicas": 2}, recovery={"maxRestarts": 0}).settle()
    sim.edit(suspend=True)
    sim.decide()
    sim.deliver(sim.worker("trainer-0").name)
    sim.now += 0.1
    sim.exit("trainer-1", 134)
    sim.edit(suspend=still_suspended)
    assert (sim.settle().status.phase, sim.status.failures) == ("Suspended" if still_suspended else "Running", [])


def test_suspending_a_job_whose_pod_hangs_does_not_fail_it():
    sim = Simulation(recovery={"maxRestarts": 0}).settle()
    sim.agent("trainer-0").dawdles = True
    sim.edit(suspend=True)
    sim.settle().agent("trainer-0").hang()
    assert sim.settle().status.phase == "Suspended"


def test_an_edit_right_after_a_suspension_leaves_the_pserver_to_the_trainers_that_save():
    sim = Simulation(pserver={}).settle()
    sim.agent("trainer-0").dawdles = True
    sim.edit(suspend=True)
    sim.settle().edit(pserver=None)
    assert sim.wait(5).agent("pserver-0").report.state == "active"
    sim.agent("trainer-0").dawdles = False
    assert (sim.settle().status.phase, sim.workers) == ("Suspended", {})


def test_a_joiner_that_never_starts_keeps_no_other_from_joining():
    sim = Simulation(trainer={"replicas": 2, "minReplicas": 1}).settle()
    sim.waits["trainer-2"] = NO_IMAGE
    sim.edit(trainer={"replicas": 4})
    assert (sim.wait(70).status.gang.members, sim.status.restarts) == ("0-1,3", 0)
    assert "trainer pod 2 cannot pull" in sim.status.message


def test_a_joiner_on_a_lost_node_gets_a_successor():
    sim = Simulation().settle()
    sim.waits["trainer-1"] = NO_IMAGE
    sim.edit(trainer={"replicas": 2})
    name = sim.settle().worker("trainer-1").name
    sim.waits.clear()
    sim.tend(name)
    sim.agents[name].cut_off = True
    sim.change_worker(name, unreachable=True, deleting=True)
    assert (sim.wait(5).status.ranks.running, sim.status.restarts) == (2, 0)


@pytest.mark.parametrize(
    ("gpu", "unplaced", "advice"),
    [(16, [0, 1], "raise replicas."), (8, [1], "set trainer.minReplicas."), (1, [0, 1], "offers this resource.")],
)
def test_a_wait_for_gpus_says_what_to_do(gpu, unplaced, advice):
    sim = Simulation(trainer={"replicas": 2, "gpu": gpu})
    sim.waits = {f"trainer-{index}": Diagnosis("InsufficientGpus", "the scheduler says: no") for index in unplaced}
    assert sim.settle().status.message.endswith(advice)


@pytest.mark.parametrize("fraction", [0, 2e-7, 8e-7])
def test_the_first_decision_creates_the_pods_however_its_time_is_rounded(fraction):
    sim = Simulation(trainer={"replicas": 2})
    sim.now += fraction
    assert len(sim.decide().create) == 2
