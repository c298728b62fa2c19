import pytest

from tests.agent import harness
from tests.agent.harness import shell


@pytest.mark.parametrize("code", [0, 1])
def test_a_pserver_that_was_never_meant_to_be_one_fails_for_good_with_the_jobs_advice(start, code):
    pod = start(shell(f"exit {code}"), role="pserver", env={"PADDLECREW_PSERVER_ADVICE": "leave it out"}).run()
    message = f"exited with code {code} and started no server; leave it out"
    assert pod.ended()["diagnosis"] == {"reason": "PserverNeverListened", "message": message, "retry": False}


def test_such_a_pserver_fails_for_good_too_if_it_trains_on_without_listening(start, tmp_path, monkeypatch):
    impatient = harness.copy_agent(tmp_path / "impatient/paddlecrew")
    with open(impatient / "agent/frameworks/pserver.py", "a") as source:
        source.write("_LISTEN_SECONDS = 0")
    monkeypatch.setattr(harness, "SOURCE", impatient)
    pod = start(shell("sleep 600"), role="pserver", env={"PADDLECREW_PSERVER_ADVICE": "leave it out"}).run()
    diagnosis = pod.ended()["diagnosis"]
    assert diagnosis["message"].endswith("minutes; leave it out") and not diagnosis["retry"]
