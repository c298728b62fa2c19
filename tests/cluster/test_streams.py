import subprocess
from datetime import datetime

import pytest

from tests.cluster.programs import find_program
from tests.cluster.workloads import IDLE, python, shell

pytestmark = pytest.mark.slow


def test_logs_select_a_container_a_tail_and_timestamps(space):
    space.run(shell("true"), shell("echo 1; echo 2 > /dev/stderr; echo 3", "other"))
    assert space.kubectl("logs", "pod", "-c", "other").stdout == "1\n2\n3\n"
    assert space.kubectl("logs", "pod", "-c", "other", "--tail=2").stdout == "2\n3\n"
    assert space.kubectl("logs", "pod", "-c", "other", "--tail=0").stdout == ""
    moment, line = space.kubectl("logs", "pod", "-c", "other", "--tail=1", "--timestamps").stdout.split()
    assert line == "3"
    assert datetime.fromisoformat(moment) >= datetime.fromisoformat(space.pod()["metadata"]["creationTimestamp"])


def test_a_followed_log_shows_new_lines_and_ends_with_the_container(space):
    space.start(shell("trap 'echo bye; exit' TERM; echo up; sleep 600 & wait"))
    space.ready()
    command = [find_program("kubectl"), "-n", space.name, "logs", "-f", "pod"]
    with subprocess.Popen(command, env=space.cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "up\n"
        space.request("DELETE", "pods/pod")
        assert follower.stdout.read() == "bye\n"
    assert follower.returncode == 0


def test_a_long_log_is_rotated(space):
    output = space.run(python("print('x' * 25_000_000, 'end')"))
    assert output.endswith("x end\n")
    assert len(output) < 11 << 20


def test_exec_runs_inside_the_container_with_its_streams_and_exit_code(space):
    space.start(shell(f"echo mine > /tmp/file; {IDLE}", env=[{"name": "WHO", "value": "me"}]))
    space.printed("up")
    script = "wc -c; cat /tmp/file /proc/1/comm; id -u; echo $WHO >&2; exit 3"
    result = space.kubectl("exec", "-i", "pod", "--", "sh", "-c", script, input="x" * 3_000_000, check=False)
    assert (result.returncode, result.stdout.split()) == (3, ["3000000", "mine", "sh", "1000"])
    assert result.stderr.startswith("me\n")


def test_a_command_from_exec_ends_with_the_container(space):
    space.start(shell(IDLE))
    space.printed("up")
    assert space.kubectl("exec", "pod", "--", "sh", "-c", "kill 1; sleep 600", check=False).returncode == 137
    space.finished()
    assert space.cluster.pids(space.name) == []
