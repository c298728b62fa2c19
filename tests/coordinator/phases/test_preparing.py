from dataclasses import replace

import pytest

from paddlecrew.protocol.messages import GONE, Diagnosis, RankProgress
from tests.coordinator.simulation import Simulation

MAKE = {"command": ["make"]}


def prepared(**spec):
    sim = Simulation(**spec).settle()
    sim.exit("prepare-0")
    assert sim.settle().status.phase == "Running"
    return sim


def resume(sim, **spec):
    sim.edit(suspend=True)
    sim.settle().edit(suspend=False, **spec)
    return sim.settle()


def test_requirements_are_installed_before_any_trainer_exists_and_status_says_so():
    sim = Simulation(requirements="requirements.txt", pip=["a @ https://me:word@host/a.whl"], prepare=MAKE).settle()
    assert [worker.role for worker in sim.workers.values()] == ["prepare"]
    assert (sim.status.phase, sim.status.reason) == ("Preparing", "InstallingRequirements")
    assert sim.status.message == "Installing requirements.txt, a @ https://****@host/a.whl."
    sim.agent("prepare-0").change(0, progress=RankProgress(metrics={"installing": 0}))
    assert sim.settle().status.reason == ""


@pytest.mark.parametrize(
    ("before", "edit", "only_installs"),
    [
        ({"pip": ["a"]}, {}, False),
        ({"pip": ["a"], "prepare": MAKE}, {}, True),
        ({"prepare": MAKE}, {"pip": ["a"]}, True),
        ({"pip": ["a"]}, {"prepare": MAKE}, False),
    ],
)
def test_a_resumed_job_installs_again_but_its_command_succeeds_once(before, edit, only_installs):
    sim = resume(prepared(**before), **edit)
    assert (sim.status.phase, sim.worker("prepare-0").only_installs) == ("Preparing", only_installs)
    sim.exit("prepare-0")
    assert (sim.settle().status.phase, sim.status.failures, sim.worker("prepare-0").released) == ("Running", [], True)


def test_a_job_whose_requirements_were_removed_needs_no_prepare_pod():
    assert resume(prepared(pip=["a"]), pip=None).status.phase == "Running"


def test_an_edit_takes_effect_although_the_operator_never_saw_the_suspension():
    sim = prepared(pip=["a"])
    sim.edit(pip=["b"])
    assert (sim.settle().status.message, sim.status.failures) == ("Installing b.", [])


def test_cleared_packages_are_put_back_for_free_but_not_for_ever():
    sim = prepared(pip=["a"], recovery={"maxRestarts": 0})
    gone = Diagnosis(GONE, "they are gone")
    sim.agent("trainer-0").problem = gone
    sim.edit(trainer={"replicas": 2})
    assert (sim.settle().wait(5).status.phase, sim.status.restarts) == ("Preparing", 0)
    assert [worker.role for worker in sim.workers.values()] == ["prepare"]
    sim.waits["trainer-1"] = Diagnosis("Unschedulable", "no room")
    sim.exit("prepare-0")
    agent = sim.settle().agent("trainer-0")
    agent.report = replace(agent.report, problem=gone)
    assert (sim.settle().status.phase, sim.status.reason) == ("Failed", GONE)


def test_an_import_error_names_the_flags():
    sim = Simulation().settle()
    sim.exit("trainer-0", 1, log_tail="ModuleNotFoundError: No module named 'cv2'")
    assert "`submit --requirements requirements.txt` or `--pip NAME`" in sim.settle().status.message
