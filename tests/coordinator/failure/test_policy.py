"""What a fault costs: recovery.rules, and the bound on free restarts."""

import pytest

from paddlecrew.coordinator.failure.bad_nodes import avoided_nodes, excluded_nodes
from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis, RankProgress
from tests.coordinator.failure.test_recovery import GLOO, running, summary
from tests.coordinator.simulation import PROBLEMS, Simulation

NO_MEMORY = "CUDA out of memory"
NO_MODULE = "ModuleNotFoundError: No module named 'x'"
RULES = [
    {"exitCodes": [42], "action": "Fail"},
    {"exitCodes": [42, 43], "action": "RestartFree"},
    {"exitCodes": [2], "reasons": ["GpuOutOfMemory"], "action": "Fail"},
    {"reasons": ["ImportError", "Preempted"], "action": "Restart"},
    {"exitCodes": [134, 143], "action": "Fail"},
    {"reasons": ["Deactivated"], "action": "RestartFree"},
]


def ruled(**spec):
    return running(recovery={"rules": RULES}, **spec)


@pytest.mark.parametrize(
    ("code", "log", "rule", "outcome"),
    [
        (42, "", 0, ("Failed", 0, 0)),
        (43, "", 1, ("Running", 1, 0)),
        (2, NO_MEMORY, 2, ("Failed", 0, 0)),
        (1, NO_MEMORY, None, ("Running", 1, 1)),
        (2, "", None, ("Running", 1, 1)),
        (1, NO_MODULE, 3, ("Running", 1, 1)),
    ],
)
def test_the_first_rule_that_matches_applies_and_status_names_it(code, log, rule, outcome):
    sim = ruled()
    sim.exit("trainer-1", code, log_tail=log)
    assert (summary(sim.settle()), sim.status.failures[0].rule) == (outcome, rule)
    assert (f"recovery.rules[{rule}]" in sim.status.failures[0].message) == (rule is not None)
    assert sim.status.phase == "Running" or sim.status.message.endswith(f"recovery.rules[{rule}] applies: Fail.")


def test_rules_see_the_culprit_even_if_it_is_slow_to_exit_and_not_its_echoes():
    sim = ruled()
    sim.exit("trainer-0", 134, log_tail=GLOO)
    sim.wait(10).exit("trainer-2", 43)
    assert (summary(sim.settle()), sim.status.failures[0].rule) == (("Running", 1, 0), 1)


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("Preempted", ("Running", 1, 1)), ("Evicted", ("Running", 1, 0)), ("Deactivated", ("Failed", 0, 0))],
)
def test_a_disruption_matches_only_by_its_reason_and_a_deactivation_never(reason, outcome):
    sim = ruled()
    sim.end(sim.worker("trainer-1").name, Termination(reason, "ended", disruption=True, exit_code=143))
    assert summary(sim.settle()) == outcome


@pytest.mark.parametrize(("spec", "place"), [({"pserver": {}}, "pserver-0"), ({"pip": ["a"]}, "prepare-0")])
def test_rules_hold_for_every_role_and_may_be_added_while_the_job_runs(spec, place):
    sim = running(**spec)
    sim.edit(recovery={"rules": RULES})
    sim.settle().exit(place, 42)
    assert summary(sim.settle()) == ("Failed", 0, 0)


def ends_as(reason, **fields):
    return lambda sim: sim.end(sim.worker("trainer-1").name, Termination(reason, "ended", disruption=True, **fields))


def falls_silent(sim):
    sim.agent("trainer-1").cut_off = True
    sim.exit("trainer-0", 134, log_tail=GLOO)


def is_replaced_by_faulty_pods(sim):
    sim.problems["trainer-1"] = [PROBLEMS[0]] * 99
    ends_as("Evicted")(sim)


FREE = {
    "node pressure": (ends_as("Evicted"), 5),
    "lost node": (ends_as("NodeLost"), 5),
    "refusal": (ends_as("PodRejected"), 5),
    "lost agent": (falls_silent, 5),
    "rule": (lambda sim: sim.exit("trainer-1", 43), 5),
    "faulty pods": (is_replaced_by_faulty_pods, 5),
    "preemption": (ends_as("Preempted"), 50),
    "drain": (ends_as("Evicted", planned=True), 50),
    "deletion": (lambda sim: sim.delete(sim.worker("trainer-1").name), 50),
}


def suffer(fault, times, progress, seconds=150):
    sim = running(trainer={"replicas": 2}, recovery={"maxRestarts": 1, "rules": RULES[:2], "stallSeconds": 9999})
    for number in range(times):
        if not sim.wait(seconds).status.finished:
            sim.agent("trainer-0").change(0, progress=progress(number))
            fault(sim.settle())
    return sim.wait(150)


@pytest.mark.parametrize("kind", FREE)
def test_no_free_restart_repeats_for_ever_while_the_job_gets_no_further(kind):
    fault, allowance = FREE[kind]
    sim = suffer(fault, 60, lambda number: RankProgress(step=100 - number % 7))
    # The first attempt got somewhere, and one restart is the job's own.
    assert summary(sim) == ("Failed", allowance + 2, 1)
    assert f"got no further in {allowance} free restarts. Gave up after 1 restart." in sim.status.message


@pytest.mark.parametrize(
    ("kind", "progress"),
    [
        ("preemption", lambda number: RankProgress(step=number // 3)),
        ("node pressure", lambda number: RankProgress(pass_=number // 2, step=50 - number % 9)),
    ],
)
def test_a_job_that_gets_further_may_be_disrupted_any_number_of_times(kind, progress):
    assert summary(suffer(FREE[kind][0], 60, progress)) == ("Running", 60, 0)


@pytest.mark.parametrize(("kind", "phase"), [("lost node", "Running"), ("node pressure", "Failed")])
def test_long_attempts_of_a_program_that_shows_no_progress_count_as_work_unless_they_exhaust_the_node(kind, phase):
    assert suffer(FREE[kind][0], 10, lambda _: None, seconds=3600).status.phase == phase


def test_long_attempts_of_a_program_that_shows_no_progress_may_be_preempted_any_number_of_times():
    assert summary(suffer(FREE["preemption"][0], 55, lambda _: None, seconds=1900)) == ("Running", 55, 0)


def test_an_elastic_job_that_gets_no_further_stops_restarting_for_pods_that_then_fail_it():
    sim = Simulation(trainer={"replicas": 1, "minReplicas": 1}).settle()
    tend = sim.tend

    def tend_and_spoil(name):
        if sim.workers[name].created_at < sim.now:
            tend(name)
        if (agent := sim.agents.get(name)) and "trainer-1" in name and agent.report.attempt >= 0:
            agent.problem = Diagnosis("DiskFull", "could not write")

    sim.tend = tend_and_spoil
    sim.edit(trainer={"replicas": 2})
    for _ in range(70):
        sim.wait(1)
    assert summary(sim) == ("Running", 50, 0)


@pytest.mark.parametrize("planned", [False, True])
def test_a_node_that_evicts_under_pressure_is_avoided_but_never_barred(planned):
    sim = running()
    for _ in range(2):
        ends_as("Evicted", planned=planned)(sim)
        sim.settle()
    nodes = {failure.node for failure in sim.status.failures}
    assert (avoided_nodes(sim.status), excluded_nodes(sim.status, sim.now)) == (set() if planned else nodes, {})
