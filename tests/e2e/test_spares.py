"""Hot spares, and dead nodes."""

import signal

import pytest

from tests.cluster import wait_until
from tests.e2e.test_recovery import SLEEPS, node_of
from tests.jobs import job, python

SAYS_ITS_RANK = python("print('rank', rank, 'in attempt', attempt); time.sleep(600)")


def has_a_spare(status):
    return status.get("spares", {}).get("ready") == 1


def test_a_spare_takes_the_rank_of_a_dead_nodes_pod_and_the_node_returns_without_harm(here, cluster):
    # The two trainers fill a node each, so the spare has the third.
    trainer = {"replicas": 2, "gpu": 8, "processes": 1, "spares": 1}
    here.apply(job(command=SAYS_ITS_RANK, trainer=trainer, recovery={"maxRestarts": 0}))
    here.runs()
    here.until(has_a_spare)
    node, old = node_of(here, "trainer-0"), here.pod_name("trainer-0")
    cluster.freeze_node(node)

    status = here.runs(attempt=1)
    assert (status["gang"]["members"], status["failures"][0]["reason"]) == ("2,1", "NodeLost")

    def log_of_rank_0():
        return here.program("paddlecrew", "logs", "job", "--rank=0", "-n", here.name)

    cluster.clear_faults()
    wait_until(lambda: not cluster.processes(here.name, old), "the old pod's processes to end")
    wait_until(lambda: "rank 0 in attempt 1" in log_of_rank_0(), "the spare's output")
    assert here.until(has_a_spare)["attempt"] == 1
    screen = " ".join(here.program("paddlecrew", "status", "job", "-n", here.name).split())
    assert "Spares 1 of 1 ready" in screen and f"trainer-2 Running {node_of(here, 'trainer-2')} rank 0" in screen


def test_spares_come_and_go_while_a_job_runs_and_a_quota_holds_up_only_them(here, cluster):
    here.kubectl("create", "quota", "pods", "--hard=pods=2")
    here.apply(job(command=SLEEPS))
    here.runs()
    here.patch(trainer={"spares": 2})
    status = here.until(lambda status: has_a_spare(status) and "quota" in status["spares"].get("message", ""))
    assert (status["reason"], node_of(here, "trainer-0") != node_of(here, "trainer-1")) == ("", True)
    here.patch(trainer={"spares": 0})
    wait_until(lambda: set(here.pods()) == {"trainer-0"}, "the spare to go")
    assert "spares" not in here.runs(attempt=0)


@pytest.mark.real_nodes
def test_an_agent_that_stands_still_does_not_make_its_node_look_dead(here, cluster):
    here.apply(job(command=SLEEPS, trainer={"spares": 1}))
    here.runs()
    here.until(has_a_spare)
    processes = cluster.processes(here.name, here.pod_name("trainer-0"))
    for process in processes:
        process.kill(signal.SIGSTOP)
    try:
        # Long after a dead node would have been given up.
        assert here.waits_for("AgentNotReporting")["attempt"] == 0
    finally:
        for process in processes:
            process.kill(signal.SIGCONT)
    assert here.waits_for("")["attempt"] == 0
