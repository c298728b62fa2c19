"""paddlecrew stacks and exec."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

from tests.cli.shell import paddlecrew
from tests.cluster import wait_until
from tests.e2e.test_recovery import node_of
from tests.e2e.test_spares import has_a_spare
from tests.jobs import job, python

PADDLECREW = Path(sys.executable).with_name("paddlecrew")
PROGRAM = """
def load_a_batch():
    print("there"); time.sleep(1200)
def wait_for_peers():
    print("there"); time.sleep(1200)
load_a_batch() if rank == 2 else wait_for_peers()
"""


def start(here, ranks, **spec):
    here.apply(job(command=python(PROGRAM), **spec))
    here.runs()
    wait_until(lambda: here.logs().count("there") == ranks, "the ranks to get there", interval=0.2)


def execute(*words, input=b""):
    return subprocess.run([PADDLECREW, "exec", "job", *words], input=input, capture_output=True)


def test_stacks_are_grouped_and_a_frozen_rank_and_a_dead_node_are_named(here, client, cluster):
    # The two trainers fill a node each.
    start(here, 4, trainer={"replicas": 2, "gpu": 8, "processes": 2})
    shown = paddlecrew("stacks job --timeout 3m").stdout
    assert re.fullmatch(r"trainer 0-1,3 \(3 ranks\):\n.*\n.* in wait_for_peers\n\ntrainer 2:\n.*\n.*batch\n", shown)

    freeze = "kill -STOP $(grep -lzx RANK_ID=1 /proc/[0-9]*/environ | cut -d/ -f3)"
    assert client.exec("job", ["sh", "-c", freeze]).returncode == 0
    assert "trainer 1: is frozen" in paddlecrew("stacks job --rank 1 --timeout 3m", code=1).stdout
    assert "warnings" not in here.runs(attempt=0)

    cluster.freeze_node(node := node_of(here, "trainer-1"))
    reasons = {rank: each.reason for each in client.stacks("job", timeout=5).missing for rank in each.ranks}
    assert node in reasons["trainer-2"] and node in reasons["trainer-3"]


def test_exec_finds_a_rank_past_a_spare_and_carries_a_pipe_and_the_exit_code(here, client):
    start(here, 2, trainer={"replicas": 2, "spares": 1})
    here.until(has_a_spare)
    stacks = client.stacks("job", timeout=180)
    assert ([each.ranks for each in stacks.groups], stacks.missing) == ([["trainer-0", "trainer-1"]], [])

    data = os.urandom(3_000_000)
    done = execute("--rank=1", "--", "sh", "-c", "cat; echo $RANK_ID $RANK_SIZE >&2; exit 7", input=data)
    assert (done.returncode, done.stderr, done.stdout == data) == (7, b"1 2\n", True)
    done = execute("--rank=2")
    assert (done.returncode, done.stderr) == (3, b"error: job has no rank 2; its trainer ranks are 0 to 1\n")

    here.kubectl("delete", "rolebinding", "user")
    here.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", f"--serviceaccount={here.name}:default")

    def is_refused():
        done = execute("--", "true")
        return done.returncode == 5 and b"pods/exec" in done.stderr

    wait_until(is_refused, "the rights to change")
    assert "get and create on pods/exec" in paddlecrew("stacks job", code=5).stderr
    here.patch(suspend=True)
    here.reaches("Suspended")
    assert "its phase is Suspended" in paddlecrew("stacks job", code=4).stderr


class Terminal:
    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (30, 100))
        self.modes, self._screen = termios.tcgetattr(self.device), b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.process = subprocess.Popen([PADDLECREW, "exec", "job"], start_new_session=True, **streams)
        wait_until(lambda: termios.tcgetattr(self.device) != self.modes, "raw mode")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def type(self, keys, expected):
        def has_appeared():
            while select.select([self.keyboard], [], [], 0)[0]:
                self._screen += os.read(self.keyboard, 4096)
            return re.search(expected.encode(), self._screen)

        self._screen = b""
        os.write(self.keyboard, keys.encode())
        with suppress(TimeoutError):
            return wait_until(has_appeared, expected)
        raise AssertionError(self._screen)


def test_a_shell_has_a_terminal_and_ends_with_its_client(here, client):
    start(here, 1)
    with Terminal() as terminal:
        terminal.type("stty size\r", "30 100")
        termios.tcsetwinsize(terminal.device, (40, 120))
        terminal.type('until [ "$(stty size)" != "30 100" ]; do sleep 0.1; done; stty size\r', "40 120")
        terminal.type("sh -c 'echo began in $RANK_ID; exec sleep 1200'\r", "began in 0")
        terminal.type("\x03", r"\^C")
        terminal.type("echo code $?; exit 9\r", "code 130")
        assert terminal.process.wait() == 9
        assert termios.tcgetattr(terminal.device) == terminal.modes

    with Terminal() as terminal:
        pid = terminal.type("sleep 1200 & echo left $!.\r", r"left (\d+)\.")[1].decode()
    wait_until(lambda: client.exec("job", ["test", "-e", f"/proc/{pid}"]).returncode, "what the shell left to end")
    assert "warnings" not in here.runs(attempt=0)
