from dataclasses import replace

import pytest

from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.failure.test_recovery import summary
from tests.coordinator.queueing import QueuedSimulation
from tests.coordinator.simulation import PROBLEMS, Simulation

NO_ROOM = Diagnosis("InsufficientGpus", "the scheduler says no")
EVICTED = Termination("Evicted", "was evicted", disruption=True)


def running(replicas=3, spares=1, **spec):
    """A pod that replaces another finds no room, so only a spare can help."""
    sim = Simulation(**spec | {"trainer": {"replicas": replicas, "spares": spares} | spec.get("trainer", {})}).settle()
    sim.waits = {f"trainer-{index}": NO_ROOM for index in range(9)}
    return sim


def name(sim, index):
    return sim.worker(f"trainer-{index}").name


def present(sim):
    return sorted(each.index for each in sim.workers.values() if each.role == "trainer" and not each.deleting)


def test_spares_are_made_only_once_the_job_runs_and_prefer_other_nodes():
    sim = Simulation(trainer={"replicas": 2, "spares": 2}, prepare={"command": ["make"]}).settle()
    sim.waits["trainer-1"] = NO_ROOM
    sim.exit("prepare-0")
    assert present(sim.wait(60)) == [0, 1]
    sim.waits.clear()
    assert (sim.settle().status.spares.ready, sim.status.ranks.total) == (2, 2)
    assert [sim.worker(f"trainer-{index}").apart for index in range(4)] == [False, False, True, True]
    assert not sim.agent("trainer-2").report.ranks


@pytest.mark.parametrize("by_quota", [False, True])
def test_a_job_runs_and_ends_well_though_its_spare_finds_no_room(by_quota):
    sim = Simulation(trainer={"spares": 1})
    sim.decide()
    sim.waits["trainer-1"] = NO_ROOM
    sim.obstacle = Diagnosis("QuotaExceeded", "the quota says no") if by_quota else None
    assert (summary(sim.wait(4000)), sim.status.reason, sim.status.spares.ready) == (("Running", 0, 0), "", 0)
    assert "says no" in sim.status.spares.message and sim.rivals[sim.job.key] is None
    sim.exit("trainer-0")
    assert (sim.settle().status.phase, sim.status.spares, present(sim)) == ("Succeeded", None, [0])


@pytest.mark.parametrize("fault", ["eviction", "deletion", "device", "check"])
def test_a_spare_takes_the_ranks_of_a_lost_or_faulty_pod_at_once_and_is_replaced(fault):
    sim, began = running(), 1_800_000_000
    if fault == "eviction":
        sim.end(name(sim, 1), EVICTED)
    elif fault == "deletion":
        sim.delete(name(sim, 1))
    elif fault == "device":
        sim.exit("trainer-1", 1, log_tail="GPU has fallen off the bus")
    else:
        sim.agent("trainer-1").problem = PROBLEMS[0]
        sim.exit("trainer-0", 1)
    status = sim.wait(1).status
    assert (status.phase, status.gang.members, status.ranks.running) == ("Running", "0,3,2", 3)
    assert status.gang.since.timestamp() <= began + 1
    assert [peer.index for peer in sim.agent("trainer-3").ran_with.trainers] == [0, 3, 2]
    assert any("trainer pod 3 on node node-4 took the place of trainer pod 1" in w.message for w in status.warnings)
    sim.waits.clear()
    assert (sim.wait(1).status.spares.ready, sim.status.attempt) == (1, status.attempt)
    assert sim.workers[sim.created[-1]].apart


def test_a_crash_leaves_every_pod_in_its_place_though_the_spare_answers_first():
    sim = running()
    sim.exit("trainer-1", 1)
    while not sim.status.attempt:
        for each in sim.workers:
            sim.deliver(each)
            sim.hear(each)
        sim.decide()
    sim.decide()
    sim.deliver(name(sim, 3))
    sim.restart_host()
    sim.hear(name(sim, 3))
    sim.decide()
    assert (sim.settle().status.gang.members, sim.status.warnings) == ("0-2", None)


def test_a_dead_node_is_noticed_without_kubernetes_and_is_told_to_end_if_it_returns():
    sim = running(recovery={"maxRestarts": 0})
    old, node = name(sim, 0), sim.worker("trainer-0").node
    sim.kill_node_of(old)
    assert (summary(sim.wait(2)), sim.status.gang.members) == (("Running", 1, 0), "3,1-2")
    assert [(each.reason, each.node) for each in sim.status.failures] == [("NodeLost", node)]
    assert sim.orders[old].action == "exit"
    returned = sim.agents[old]
    returned.cut_off, returned.answers_knocks = False, True
    assert summary(sim.wait(60)) == ("Running", 1, 0)
    assert old not in sim.workers


def test_all_pods_of_a_dead_node_give_their_places_up_together():
    sim = running(4, 3)
    for index in (1, 4):
        sim.change_worker(name(sim, index), node=sim.worker("trainer-0").node)
    sim.kill_node_of(name(sim, 0))
    assert (summary(sim.wait(2)), sim.status.gang.members) == (("Running", 1, 0), "5-6,2-3")


def test_a_pservers_dead_node_is_noticed_too():
    sim = running(pserver={})
    sim.kill_node_of(sim.worker("pserver-0").name)
    assert (summary(sim.wait(2)), sim.status.gang.members, sim.status.spares.ready) == (("Running", 1, 0), "0-2", 1)


def test_a_silent_agent_whose_node_answers_is_left_alone():
    sim = running()
    for index in range(3):
        sim.agent(f"trainer-{index}").cut_off = True
        assert summary(sim.wait(100)) == ("Running", 0, 0)


def test_a_node_that_the_spare_cannot_reach_is_asked_and_left_alone_if_its_agent_answers():
    sim = running()
    sim.agent("trainer-1").answers_knocks = False
    assert summary(sim.wait(3600)) == ("Running", 0, 0)
    assert [sim.agent(f"trainer-{index}").orders.hurry for index in range(3)] == [False, True, False]


def test_when_most_nodes_vanish_at_once_the_operator_and_the_spare_may_be_the_ones_cut_off():
    sim = running()
    for index in range(2):
        sim.kill_node_of(name(sim, index))
    assert summary(sim.wait(500)) == ("Running", 0, 0)


def test_the_word_of_a_spare_that_has_fallen_silent_counts_for_nothing():
    sim = running()
    sim.agent("trainer-1").answers_knocks = False
    sim.settle().agent("trainer-3").cut_off = True
    sim.wait(11).agent("trainer-1").cut_off = True
    assert (summary(sim.wait(100)), sim.status.spares.ready) == (("Running", 0, 0), 0)


def test_the_kubelet_still_has_its_say_about_a_pod_whose_agent_hung_up():
    sim = running()
    victim = name(sim, 1)
    sim.kill_node_of(victim)
    sim.received[victim] = replace(sim.received[victim], silent_since=sim.now, hung_up=True)
    sim.wait(20).end(victim, Termination("OutOfMemory", "ran out of memory"))
    assert [failure.reason for failure in sim.settle().status.failures] == ["OutOfMemory"]


@pytest.mark.parametrize("fault", ["eviction", "check", "node"])
def test_a_lost_spare_is_replaced_and_restarts_nothing(fault):
    sim = Simulation(trainer={"replicas": 2, "spares": 1})
    sim.problems["trainer-2"] = PROBLEMS[:1] if fault == "check" else []
    sim.settle()
    if fault == "eviction":
        sim.end(name(sim, 2), EVICTED)
    elif fault == "node":
        sim.kill_node_of(name(sim, 2))
        sim.change_worker(name(sim, 2), unreachable=True)
    assert (sim.wait(20).status.spares.ready, len(sim.created)) == (0, 3)
    assert (summary(sim.wait(20)), sim.status.spares.ready, len(sim.created)) == (("Running", 0, 0), 1, 4)


def test_the_number_of_spares_changes_with_no_restart_also_after_one_was_used():
    sim = running()
    sim.end(name(sim, 0), EVICTED)
    sim.settle().waits.clear()
    for spares, pods in ((3, [0, 1, 2, 3, 4, 5]), (0, [1, 2, 3]), (1, [0, 1, 2, 3])):
        sim.edit(trainer={"spares": spares})
        assert (present(sim.settle()), sim.status.attempt, sim.status.gang.members) == (pods, 1, "3,1-2")


def test_a_job_grows_into_its_spare_and_keeps_one_when_it_shrinks():
    sim = running(2)
    sim.edit(trainer={"replicas": 3})
    assert (summary(sim.settle()), sim.status.gang.members) == (("Running", 1, 0), "0-2")
    sim.edit(trainer={"replicas": 1})
    assert (present(sim.settle()), sim.status.gang.members, sim.status.spares.ready) == ([0, 1], "0", 1)


def test_an_elastic_job_uses_its_spare_before_it_shrinks_and_grows_into_the_next():
    sim = running(trainer={"minReplicas": 1})
    for index, members in ((1, "0,3,2"), (0, "3,2")):
        sim.end(name(sim, index), EVICTED)
        assert sim.wait(10).status.gang.members == members
    del sim.waits["trainer-1"]
    assert (sim.wait(1).status.gang.members, sim.status.restarts) == ("1,3,2", 0)


def test_a_spare_gives_its_room_to_a_pserver_that_finds_none():
    sim = running(pserver={})
    sim.waits["pserver-0"] = NO_ROOM
    sim.end(sim.worker("pserver-0").name, EVICTED)
    assert (present(sim.wait(9)), present(sim.wait(2))) == ([0, 1, 2, 3], [0, 1, 2])
    sim.waits.clear()
    assert (sim.settle().status.phase, sim.status.spares.ready) == ("Running", 1)


def test_a_spare_on_the_node_of_a_device_error_is_not_used():
    sim = running()
    sim.change_worker(name(sim, 3), node=sim.worker("trainer-1").node)
    sim.exit("trainer-1", 1, log_tail="GPU has fallen off the bus")
    assert (sim.wait(1).status.phase, present(sim)) == ("Restarting", [0, 1, 2])


def test_a_suspension_frees_the_spares_and_the_job_comes_back_in_plain_order():
    sim = running()
    sim.end(name(sim, 0), EVICTED)
    sim.settle().edit(suspend=True)
    assert (sim.settle().workers, sim.status.spares) == ({}, None)
    sim.waits.clear()
    sim.edit(suspend=False)
    assert (sim.settle().status.gang.members, sim.status.spares.ready) == ("0-2", 1)


def test_spares_join_a_gang_schedulers_group():
    sim = QueuedSimulation("volcano", trainer={"replicas": 2, "spares": 1}).settle()
    (group,) = {worker.group for worker in sim.workers.values()}
    sim.waits["trainer-0"] = NO_ROOM
    sim.end(name(sim, 0), EVICTED)
    assert (sim.settle().status.gang.members, sim.reserved, group.trainers) == ("2,1", {group}, 2)


def test_a_job_that_kueue_has_admitted_goes_on_without_the_spares_that_it_is_given():
    sim = QueuedSimulation("kueue", trainer={"replicas": 2}).settle()
    sim.edit(trainer={"spares": 1})
    assert (summary(sim.settle()), present(sim)) == (("Running", 0, 0), [0, 1])
    assert "Kueue admits all pods or none" in sim.status.spares.message


def test_agents_from_before_an_upgrade_get_orders_that_they_can_follow():
    sim = running()
    spare = sim.agent("trainer-3")
    spare.knocks = False
    assert sim.settle().orders[name(sim, 3)].key == "hold 0 False"
    sim.end(name(sim, 0), EVICTED)
    assert sim.settle().status.gang.members == "1-3"
