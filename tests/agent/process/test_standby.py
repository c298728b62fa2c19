import os
import signal

import pytest

from tests.agent.harness import is_alive, program, until

# As paddlecrew-train does it.
STANDS_BY = """
import json, os, sys, time
if standby := os.environ.pop("PADDLECREW_STANDBY", ""):
    with open(os.environ["OUTPUT_DIR"] + "/standby", "w") as file:
        file.write(str(os.getpid()))
    os.environ.update(json.load(sys.stdin))
print("attempt", os.environ["PADDLECREW_ATTEMPT"], "stood by" if standby else "is new")
time.sleep(600)
"""
COMMAND = [*program()[:2], STANDS_BY]


def log_of_second_attempt(pod):
    pod.run(1)
    return until(lambda: pod.log().partition(b"---\n")[2].endswith(b"\n") and pod.log().partition(b"---\n")[2])


def test_the_next_attempt_takes_the_standby_which_no_stop_touches(start):
    pod = start(COMMAND, standby_seconds=0).run()
    pod.wrote("standby")
    assert log_of_second_attempt(pod) == b"attempt 1 stood by\n"
    pod.order("stop", 1)
    assert pod.ended()["state"] == "stopped"


@pytest.mark.parametrize("unusable", ["dead", "for another command"])
def test_a_standby_that_is_of_no_use_is_no_failure(start, unusable):
    pod = start(COMMAND + ([] if unusable == "dead" else ["$(PADDLECREW_ATTEMPT)"]), standby_seconds=0).run()
    pid = int(pod.wrote("standby"))
    if unusable == "dead":
        os.kill(pid, signal.SIGKILL)
        until(lambda: not os.path.exists(f"/proc/{pid}"))
    assert log_of_second_attempt(pod) == b"attempt 1 is new\n"
    assert (is_alive(pid), pod.report["ranks"][0]["state"]) == (False, "running")


def test_a_standby_ends_with_the_pod(start):
    pod = start(COMMAND, standby_seconds=0).run()
    pid = int(pod.wrote("standby"))
    pod.order("exit")
    pod.agent.wait()
    assert not is_alive(pid)


@pytest.mark.parametrize(
    "settings", [{"standby_seconds": 0, "memory": 2**20}, {}], ids=["no memory", "a user's program"]
)
def test_there_is_none_without_room_or_for_other_programs(start, settings):
    pod = start(COMMAND, **settings).run()
    until(pod.log)
    assert log_of_second_attempt(pod) == b"attempt 1 is new\n"
