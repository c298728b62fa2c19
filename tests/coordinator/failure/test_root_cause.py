"""Who is named when the rank that failed is not the one at fault, or its command hid the fault."""

import pytest

from tests.coordinator.failure.test_recovery import GLOO, TRACEBACK, running

TIMEOUT = "RuntimeError: [/paddle/third_party/gloo/gloo/transport/tcp/unbound_buffer.cc:80] TIMEOUT self_rank = none"
WAITING = '  File "/site-packages/paddle/distributed/communication/all_reduce.py", line 89 in all_reduce\n'
LOADING = '  File "/code/load.py", line 9 in fetch\n'


@pytest.mark.parametrize(
    ("log", "stacks", "rank", "words"),
    [
        (TIMEOUT, ("", WAITING), 1, "until they timed out; it gave no stack, so it may be frozen."),
        (TIMEOUT, (WAITING, LOADING), 2, "until they timed out; it was in fetch (/code/load.py:9)."),
        (TIMEOUT, (WAITING, WAITING), 0, "check the network"),
        (TIMEOUT, (LOADING, LOADING), 0, "check the network"),
        (GLOO, (WAITING, LOADING), 0, "check the network"),
    ],
)
def test_a_timeout_is_blamed_on_the_rank_that_was_missing_if_one_stands_out(log, stacks, rank, words):
    sim = running()
    for index, stack in enumerate(stacks, 1):
        sim.agent(f"trainer-{index}").stacks = {0: stack}
    sim.exit("trainer-0", 1, log_tail=log)
    (failure,) = sim.wait(3).status.failures
    assert (failure.rank, failure.reason) == (rank, "RankMissing" if rank else "GlooError")
    assert words in failure.message


def test_a_rank_that_finished_before_its_peers_last_collective_is_named():
    sim = running()
    sim.exit("trainer-2")
    sim.exit("trainer-0", 134, log_tail=GLOO)
    assert [(failure.rank, failure.reason) for failure in sim.wait(3).status.failures] == [(2, "RankMissing")]


@pytest.mark.parametrize(
    ("code", "log", "reason", "words"),
    [
        (1, TRACEBACK, "PythonException", "raised an exception (exit code 1): ValueError: bad shape."),
        (None, TRACEBACK, "PythonException", "raised an exception: ValueError: bad shape."),
        (None, "step 5", "KilledBySignal", "was killed or crashed."),
        (3, "", "NonZeroExit", "failed (exit code 3)."),
    ],
)
def test_a_process_whose_end_the_command_hid_is_named(code, log, reason, words):
    sim = running()
    sim.agent("trainer-0").change(0, state="failed", leftover="train.py", exit_code=code, log_tail=log)
    (failure,) = sim.settle().status.failures
    assert (failure.reason, failure.exit_code) == (reason, code)
    assert failure.message == f"trainer 0's command on node node-1 did not fail, but train.py {words}"
