"""A pause that is unusual for the job gives a warning. Only evidence of a hang brings the restart forward."""

import random
from dataclasses import replace

import pytest

from paddlecrew.protocol.messages import RankProgress
from tests.coordinator.simulation import Simulation


def stack(*frames):
    return "".join(f'  File "{file}", line 9 in {function}\n' for file, function in (*frames, ("/code/a.py", "train")))


BARRIER = stack(("/site-packages/paddle/distributed/communication/group.py", "barrier")), None
BACKWARD = stack(("/site-packages/torch/autograd/graph.py", "_engine_run_backward")), None
BUFFERS = stack(("/site-packages/torch/nn/parallel/distributed.py", "_distributed_broadcast_coalesced")), None
ON_A_GPU = "", "spinning"
UPLOAD = stack(("/usr/lib/python3.11/ssl.py", "read")), None
FORWARD = stack(("/site-packages/torch/nn/parallel/distributed.py", "forward")), None
NO_ANSWER = "", None
FROZEN = "", "frozen"
DEADLOCKED = stack(), "deadlocked"
WAITING, STUCK = [BARRIER, BACKWARD, BUFFERS, ON_A_GPU], [FROZEN, DEADLOCKED]


def pause(sim, *ranks, longest=1.0):
    for index, (frames, standstill) in enumerate(ranks):
        agent = sim.agent(f"trainer-{index}")
        agent.stacks, agent.standstills = {0: frames}, {0: standstill}
        agent.change(0, progress=RankProgress(step=500), longest_pause=longest, active_at=sim.now)
    return sim


def paused(*ranks, longest=1.0, **spec):
    return pause(Simulation(trainer={"replicas": len(ranks)}, **spec).settle(), *ranks, longest=longest)


def restarts_after(sim, seconds):
    attempt = sim.status.attempt
    return sim.wait(seconds - 1).status.attempt == attempt and sim.wait(2).status.attempt == attempt + 1


@pytest.mark.parametrize(
    ("culprit", "words"),
    [(FROZEN, "is frozen by a stop signal"), (DEADLOCKED, "is deadlocked in train (/code/a.py:9)")],
)
def test_a_rank_that_cannot_go_on_while_its_peers_wait_restarts_the_job_after_a_minute(culprit, words):
    sim = paused(BARRIER, culprit, ON_A_GPU)
    assert restarts_after(sim, 60)
    (failure,) = sim.status.failures
    assert (failure.reason, failure.rank, sim.status.restarts) == ("Stalled", 1, 1) and words in failure.message


def test_without_evidence_a_pause_gives_one_warning_and_the_usual_limit():
    sim = paused(UPLOAD, BARRIER)
    assert not sim.wait(59).status.warnings
    (warning,) = sim.wait(2).status.warnings
    assert (warning.reason, warning.rank) == ("StepsStopped", 0)
    assert "no work for 60 s after step 500; trainer 0 on node node-1 is in train (/code/a.py:9)" in warning.message
    sim.agent("trainer-0").stacks = {0: stack(("/code/b.py", "retry"))}
    assert restarts_after(sim, 1800 - 61) and sim.status.warnings == [warning]


def test_the_agents_are_no_longer_asked_once_the_work_goes_on():
    sim = paused(UPLOAD, BARRIER).wait(61)
    assert all(orders.stacks for orders in sim.orders.values())
    sim.agent("trainer-0").change(0, active_at=sim.now)
    assert not any(orders.stacks for orders in sim.wait(10).orders.values())


@pytest.mark.parametrize("seconds", [20, 5000])
def test_stall_seconds_outranks_the_pace(seconds):
    assert restarts_after(paused(BARRIER, FROZEN, recovery={"stallSeconds": seconds}), seconds)


def test_a_job_whose_steps_are_not_steady_keeps_the_usual_limit():
    sim = paused(BARRIER, FROZEN, longest=None)
    assert restarts_after(sim, 1800) and not sim.status.warnings


def test_a_pause_that_the_job_has_had_is_usual_in_later_attempts_too():
    sim = paused(BARRIER, FROZEN, longest=100.0)
    # This rank has waited while its peer evaluated, which was no pause of the job.
    sim.agent("trainer-1").change(0, longest_pause=700.0)
    assert restarts_after(sim, 200)
    assert restarts_after(pause(sim.settle(), BARRIER, FROZEN), 200)


def test_a_rank_that_computes_puts_an_early_restart_off():
    sim = paused(ON_A_GPU, FROZEN)
    sim.agent("trainer-0").change(0, busy_at=sim.now + 300)
    assert restarts_after(sim, 360)


def test_nothing_is_a_hang_while_the_volume_hangs():
    sim = paused(BARRIER, DEADLOCKED)
    sim.agent("trainer-0").report = replace(sim.agent("trainer-0").report, volume_hangs=True)
    assert restarts_after(sim, 1800) and "the volume does not answer" in sim.status.warnings[0].message


def test_nothing_is_a_hang_while_an_agent_is_silent():
    sim = paused(BARRIER, BARRIER, DEADLOCKED).wait(30)
    sim.agent("trainer-0").cut_off = True
    assert sim.wait(200).status.gang.stopping is None


@pytest.mark.parametrize("seed", range(40))
def test_a_restart_comes_early_exactly_when_some_ranks_are_stuck_and_all_others_wait(seed):
    pick = random.Random(seed)
    ranks = pick.choices([*WAITING, *STUCK * 2, UPLOAD, FORWARD, NO_ANSWER], k=pick.randint(1, 4))
    kinds = {"waits" if rank in WAITING else "stuck" if rank in STUCK else "other" for rank in ranks}
    assert paused(*ranks).wait(100).status.attempt == (kinds == {"waits", "stuck"})
