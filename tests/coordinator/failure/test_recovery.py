import json
from dataclasses import replace

import pytest

from paddlecrew.coordinator.failure.bad_nodes import avoided_nodes, excluded_nodes
from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis, RankProgress, RankReport
from tests.coordinator.simulation import Simulation

GLOO = "terminate called after throwing an instance of 'gloo::IoException'\n what(): Connection closed by peer"
TRACEBACK = "Traceback (most recent call last):\n  File 'train.py'\nValueError: bad shape"


def running(**spec):
    return Simulation(**{"trainer": {"replicas": 3}} | spec).settle()


def summary(sim):
    return sim.status.phase, sim.status.attempt, sim.status.restarts


def test_a_failed_rank_restarts_the_gang_in_the_same_pods():
    sim = running(pserver={})
    sim.exit("trainer-1", 3, log_tail="no luck")
    assert summary(sim.settle()) == ("Running", 1, 1)
    assert len(sim.created) == 4
    assert {(agent.report.attempt, agent.report.ranks[0].state) for agent in sim.agents.values()} == {(1, "running")}
    assert sim.status.failures[0].message == "trainer 1 on node node-3 failed (exit code 3): no luck."


def test_quick_failures_back_off_and_then_fail_the_job():
    sim, pauses = running(recovery={"maxRestarts": 4}), []
    for _ in range(4):
        sim.exit("trainer-0", 1)
        pauses.append(sim.settle().status.gang.since.timestamp() - sim.now)
        sim.wait(pauses[-1])
    assert pauses == [0, 1, 2, 4]
    sim.exit("trainer-0", 1)
    assert summary(sim.settle()) == ("Failed", 4, 4)
    assert sim.status.message.endswith("Gave up after 4 restarts.")


@pytest.mark.parametrize(("steps", "restarts"), [((10, 20), 1), ((10, 10), 2), ((None, None), 2)])
def test_only_long_progress_earns_the_budget_back(steps, restarts):
    sim = running(recovery={"stallSeconds": 10_000})
    for step in steps:
        sim.wait(1800).exit("trainer-0", 1, progress=step and RankProgress(step=step))
        sim.settle()
    assert sim.status.restarts == restarts


@pytest.mark.parametrize(
    "fields",
    [{"log_tail": "ModuleNotFoundError: No module named 'x'"}, {"diagnosis": Diagnosis("BadData", "row 3", False)}],
)
def test_what_no_retry_can_cure_fails_at_once(fields):
    sim = running()
    sim.exit("trainer-2", 1, **fields)
    assert summary(sim.settle()) == ("Failed", 0, 0)


def test_the_blame_goes_to_the_rank_that_raised_and_not_to_peers_that_aborted_before_it_had_exited():
    sim = running()
    sim.exit("trainer-0", 134, log_tail=GLOO)
    sim.wait(1).exit("trainer-2", 1, log_tail=TRACEBACK)
    (failure,) = sim.settle().status.failures
    assert (failure.rank, failure.reason) == (2, "PythonException")


def test_an_abort_with_no_other_cause_is_the_cause():
    sim = running()
    sim.exit("trainer-1", 134, log_tail=GLOO)
    assert [(failure.rank, failure.reason) for failure in sim.wait(3).status.failures] == [(1, "GlooError")]


def test_peers_that_fail_before_a_lost_node_shows_are_stopped_at_once_but_not_blamed():
    sim = running(recovery={"maxRestarts": 0})
    sim.agent("trainer-2").cut_off = True
    sim.wait(1).exit("trainer-0", 1, log_tail=TRACEBACK)
    assert sim.settle().agent("trainer-1").report.state == "halted"
    assert sim.status.failures == []
    assert summary(sim.wait(10)) == ("Running", 1, 0)
    assert [(failure.rank, failure.reason, failure.moved) for failure in sim.status.failures] == [
        (2, "AgentLost", True)
    ]
    assert sim.created[3:] == ["job-01234567-trainer-2-a1"]


@pytest.mark.parametrize(
    ("known", "hint"),
    [
        ("nothing", "its node may be slow or cut off"),
        ("that an earlier operator heard it", "since the operator restarted; its node may be down"),
        ("that its node is unreachable", "its node has stopped reporting too"),
        ("that its node was lost with another pod", "its node has stopped reporting too"),
    ],
)
def test_a_job_whose_pods_have_got_through_is_never_told_to_check_the_service(known, hint):
    sim = running()
    lost, silent = sim.worker("trainer-0"), sim.worker("trainer-1")
    sim.now += 1
    if "lost" in known:
        sim.change_worker(silent.name, node=lost.node)
    sim.end(lost.name, Termination("NodeLost", "was lost with its node", disruption=True))
    sim.waits["trainer-0"] = Diagnosis("Unschedulable", "no room")
    sim.settle().agents[silent.name].cut_off = True
    sim.restart_host()
    if known == "nothing":
        sim.change_worker(silent.name, started_at=sim.now + 20)
    sim.change_worker(silent.name, unreachable="unreachable" in known)
    sim.now += 26
    sim.decide()
    assert (sim.status.reason, hint in sim.status.message) == ("AgentNotReporting", True)
    assert "Service" not in sim.status.message


def test_a_job_that_has_never_run_is_told_to_check_the_service():
    sim = Simulation(trainer={"replicas": 2})
    sim.waits["trainer-0"] = Diagnosis("Unschedulable", "no room")
    silent = sim.settle().worker("trainer-1")
    sim.agents[silent.name].cut_off = True
    sim.restart_host()
    assert "can reach the operator's Service" in sim.wait(26).status.message


def test_silence_alone_restarts_nothing_for_long():
    sim = running()
    sim.agent("trainer-1").cut_off = True
    assert (summary(sim.wait(590)), sim.status.reason) == (("Running", 0, 0), "AgentNotReporting")
    assert summary(sim.wait(20)) == ("Running", 1, 0)


def test_silence_on_an_unreachable_node_is_a_loss():
    sim = running()
    sim.agent("trainer-1").cut_off = True
    sim.change_worker(sim.worker("trainer-1").name, unreachable=True)
    assert [failure.reason for failure in sim.wait(10).status.failures] == ["NodeLost"]


def test_the_hosts_own_absence_is_not_the_agents_silence():
    sim = running()
    sim.exit("trainer-0", 1)
    sim.now += 3600
    sim.restart_host()
    sim.agent("trainer-1").cut_off = True
    sim.wait(15).agent("trainer-1").cut_off = False
    assert [(failure.rank, failure.reason) for failure in sim.settle().status.failures] == [(0, "NonZeroExit")]
    assert len(sim.created) == 3


@pytest.mark.parametrize(("disruption", "restarts"), [(True, 0), (False, 1)])
def test_an_ended_pod_is_replaced_and_counts_only_if_the_job_was_at_fault(disruption, restarts):
    sim = running()
    sim.end(sim.worker("trainer-1").name, Termination("Why", "ended", disruption))
    assert summary(sim.settle()) == ("Running", 1, restarts)
    assert sorted(sim.workers) == [f"job-01234567-trainer-{end}" for end in ("0", "1-a1", "2")]


def test_the_blame_for_a_pod_that_was_told_to_end_waits_for_the_kubelets_reason():
    sim = running()
    agent, name = sim.agent("trainer-1"), sim.worker("trainer-1").name
    agent.stop(sim.now)
    agent.report = replace(agent.report, leaving_at=sim.now)
    assert sim.wait(2).status.failures == []
    sim.end(name, Termination("StorageLimit", "was evicted"))
    assert summary(sim.settle()) == ("Running", 1, 1)


def test_pservers_outlive_trainers_that_are_saving():
    sim = running(pserver={})
    sim.agent("trainer-0").dawdles = True
    sim.delete(sim.worker("trainer-1").name)
    assert sim.wait(5).agent("pserver-0").report.state == "active"
    sim.agent("trainer-0").dawdles = False
    assert summary(sim.settle()) == ("Running", 1, 0)


def test_a_pod_that_cannot_be_stopped_is_replaced():
    sim = running()
    sim.agent("trainer-1").dawdles = True
    sim.exit("trainer-0", 1)
    assert summary(sim.wait(10)) == ("Running", 0, 0)
    sim.agent("trainer-1").hang()
    assert summary(sim.wait(1)) == ("Running", 1, 1)
    assert (sim.status.failures[0].rank, sim.worker("trainer-1").attempt) == (0, 1)


def test_a_device_error_moves_the_pod_at_once_and_other_failures_after_three():
    sim = running(recovery={"maxRestarts": 9})
    sim.exit("trainer-1", 1, log_tail="CUDA error(214), uncorrectable ECC error encountered")
    assert sim.settle().worker("trainer-1").attempt == 1
    attempts = []
    for _ in range(3):
        sim.exit("trainer-0", 1)
        attempts.append(sim.wait(10).worker("trainer-0").attempt)
    assert attempts == [0, 0, 4]


def test_a_pserver_that_never_listens_is_named():
    sim = Simulation(pserver={}, recovery={"maxRestarts": 0})
    sim.decide()
    sim.tend(sim.worker("pserver-0").name)
    sim.agent("pserver-0").listens = False
    assert sim.wait(599).status.phase == "Running"
    assert (sim.wait(2).status.phase, sim.status.reason) == ("Failed", "PserverNeverListened")


def test_a_stall_names_the_rank_that_is_not_waiting_in_a_collective():
    sim = running()
    for index in range(3):
        frame = "/code/load.py" if index == 1 else "/site-packages/paddle/distributed/communication/all_reduce.py"
        sim.agent(f"trainer-{index}").stacks = {0: f'Current thread 0x1:\n  File "{frame}", line 9 in work\n'}
    sim.agent("trainer-0").change(0, progress=RankProgress(step=1))
    assert summary(sim.wait(1799)) == ("Running", 0, 0)
    (failure,) = sim.wait(3).status.failures
    assert (failure.reason, failure.rank, summary(sim)) == ("Stalled", 1, ("Running", 1, 1))
    assert "in work (/code/load.py:9)" in failure.message


@pytest.mark.parametrize(("outer", "named"), [("/code/a.py", "/code/a.py"), ("/venv/bin/train", "python3.11/queue.py")])
def test_a_stall_names_the_users_own_line_if_the_stack_has_one(outer, named):
    sim = running()
    files = ["/usr/lib/python3.11/queue.py", "/venv/site-packages/paddle/io/reader.py", outer]
    for index in range(3):
        sim.agent(f"trainer-{index}").stacks = {0: "".join(f'  File "{file}", line 9 in work\n' for file in files)}
    sim.agent("trainer-0").change(0, progress=RankProgress(step=1))
    assert f"{named}:9)" in sim.wait(1802).status.failures[0].message


def test_a_stall_does_not_name_a_rank_that_waits_in_its_backward_pass():
    sim = running()
    for index, function in enumerate(["_engine_run_backward", "backward", "load"]):
        sim.agent(f"trainer-{index}").stacks = {0: f'  File "/code/a.py", line 9 in {function}\n'}
    sim.agent("trainer-0").change(0, progress=RankProgress(step=1))
    assert sim.wait(1802).status.failures[0].rank == 2


@pytest.mark.parametrize(("computes_for", "stalls_after"), [(300, 400), (5000, 1000)])
def test_mere_computing_holds_a_stall_off_for_ten_limits_at_most(computes_for, stalls_after):
    sim = running(recovery={"stallSeconds": 100})
    sim.agent("trainer-1").change(0, busy_at=sim.now + computes_for)
    assert not sim.wait(stalls_after - 1).status.failures
    assert sim.wait(3).status.failures[0].reason == "Stalled"


@pytest.mark.parametrize(("recovery", "attempt"), [({}, 0), ({"stallSeconds": 80_000}, 1)])
def test_a_quiet_program_is_left_alone_unless_the_user_says_otherwise(recovery, attempt):
    assert running(recovery=recovery).wait(86_400).status.attempt == attempt


def test_status_stays_under_32_kib_for_4096_ranks_whatever_they_print():
    sim = Simulation(trainer={"replicas": 64, "gpu": 64}, recovery={"maxRestarts": 6}).settle()
    noise = "<🚣\x00&\n" * 2000
    progress = RankProgress(2**52, 2**52, 2**52, 2**52, 1e15, {f"{n}{'<' * 60}": -1.234567e-300 for n in range(16)})
    largest = 0
    for _ in range(7):
        for agent in sim.agents.values():
            failed = replace(agent.report.ranks[0], state="failed", exit_code=1, log_tail=noise, progress=progress)
            failed = replace(failed, diagnosis=Diagnosis("X" * 5000, noise))
            ranks = [
                failed,
                replace(failed, state="succeeded"),
                agent.report.ranks[0],
                replace(failed, state="succeeded"),
            ]
            agent.report = replace(agent.report, ranks=ranks * 16)
        for name in sim.workers:
            sim.hear(name)
        for status in (sim.decide().status, sim.wait(60).status):
            text = json.dumps(status.to_json(), separators=(",", ":"))
            largest = max(largest, len(text) + 5 * sum(map(text.count, "<>&")))
    assert (sim.status.phase, len(sim.status.failures)) == ("Failed", 5)
    assert largest < 32 * 1024


def test_a_node_with_a_device_error_is_tried_again_if_no_other_turns_up():
    sim = running()
    sim.waits["trainer-1"] = Diagnosis("InsufficientGpus", "the scheduler says no")
    sim.exit("trainer-1", 1, log_tail="GPU has fallen off the bus")
    assert sim.wait(599).worker("trainer-1").attempt == 1
    assert "node-2 is left out" in sim.status.message
    assert (sim.wait(3600).worker("trainer-1").attempt, sim.status.restarts) == (2, 1)
    assert "left out" not in sim.status.message


def test_a_node_that_refuses_pods_is_shunned_and_then_barred():
    sim, seen = running(), []
    for _ in range(2):
        name = sim.worker("trainer-1").name
        sim.change_worker(name, node="bad")
        sim.end(name, Termination("PodRejected", "was refused", disruption=True))
        status = sim.wait(5).status
        seen.append((set(avoided_nodes(status)), set(excluded_nodes(status, sim.now))))
    assert seen == [({"bad"}, set()), ({"bad"}, {"bad"})]


def test_a_kill_that_the_kubelet_is_slow_to_report_still_counts():
    sim = running()
    name = sim.worker("trainer-1").name
    sim.agents[name].cut_off = True
    sim.received[name] = replace(sim.received[name], silent_since=sim.now, hung_up=True)
    sim.exit("trainer-0", 134, log_tail=GLOO)
    sim.wait(40).end(name, Termination("OutOfMemory", "ran out of memory"))
    assert ([failure.reason for failure in sim.settle().status.failures], sim.status.restarts) == (["OutOfMemory"], 1)


def test_a_culprit_that_is_stopped_before_it_has_exited_is_still_named():
    sim = running()
    sim.agent("trainer-2").change(0, log_tail=TRACEBACK)
    sim.exit("trainer-0", 134, log_tail=GLOO)
    (failure,) = sim.wait(5).status.failures
    assert (failure.rank, failure.reason, failure.exit_code) == (2, "PythonException", None)


def test_the_culprit_is_found_among_thousands_that_aborted_before_it():
    sim = Simulation(trainer={"replicas": 32, "gpu": 64}).settle()
    for rank in range(2048):
        sim.now += 0.0001
        sim.exit(f"trainer-{rank // 64}", 134, rank % 64, log_tail=f"{GLOO} [10.0.{rank}]")
    sim.exit("trainer-20", 1, 5, log_tail=TRACEBACK)
    assert [failure.rank for failure in sim.settle().status.failures] == [1285]


def test_progress_before_a_resize_earns_the_budget_back_too():
    sim = running(recovery={"stallSeconds": 10_000})
    sim.exit("trainer-0", 1)
    sim.settle().agent("trainer-0").change(0, progress=RankProgress(step=9))
    sim.wait(1800).edit(trainer={"replicas": 2})
    assert summary(sim.settle()) == ("Running", 2, 0)


def test_an_agent_that_hangs_while_it_starts_its_ranks_is_replaced():
    sim = Simulation().settle()
    sim.agent("trainer-0").report = replace(sim.agent("trainer-0").report, ranks=[], state="stuck")
    assert ([failure.reason for failure in sim.settle().status.failures], summary(sim)) == (
        ["Stuck"],
        ("Running", 1, 1),
    )


@pytest.mark.parametrize("rank_fails", [False, True])
def test_mindspores_scheduler_is_blamed_only_if_no_rank_failed(rank_fails):
    sim = Simulation(framework="mindspore", trainer={"replicas": 2}).settle()
    first = sim.agent("trainer-0")
    first.report = replace(first.report, failed_scheduler=RankReport("failed", ended_at=sim.now, exit_code=137))
    sim.wait(1)
    if rank_fails:
        sim.exit("trainer-1", 1)
    (failure,) = sim.wait(5).status.failures
    assert (failure.rank, "scheduler process" in failure.message) == (int(rank_fails), not rank_fails)
    assert sim.status.phase == "Running"


def test_a_hung_volume_is_named_for_as_long_as_it_hangs():
    sim = running()
    agent = sim.agent("trainer-1")
    for hangs, reason in ((True, "VolumeNotResponding"), (False, "")):
        agent.report = replace(agent.report, volume_hangs=hangs)
        assert (summary(sim.settle()), sim.status.reason) == (("Running", 0, 0), reason)


def test_the_node_that_a_pod_was_moved_from_is_listed_as_unfit():
    sim = running()
    worker = sim.worker("trainer-1")
    sim.end(worker.name, Termination("StartError", "could not be started"))
    status = sim.settle().status
    assert (status.failures[0].moved, status.gang.unfit_nodes) == (True, [worker.node])
