"""The doctor's trials, in processes that stand in for pods, on volumes that lack one thing or another."""

import json
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from paddlecrew.client.doctor import network, trial_job
from paddlecrew.client.doctor.trial_pods import LOADER, TrialError, program
from paddlecrew.client.doctor.volume import across_nodes, in_new_folder, on_one_node
from paddlecrew.client.errors import PaddlecrewError
from paddlecrew.client.jobs.resource import parse_job

PRELUDE = """
import fcntl, mmap, os, time
def refuse(*_, **__): raise OSError(95, "Operation not supported")
"""


@pytest.fixture
def node():
    """Takes the code that makes a node's volume differ."""
    with ExitStack() as stack:

        def start(fault=""):
            command = [sys.executable, *LOADER[1:-1], f"{PRELUDE}{fault}\n{LOADER[-1]}"]
            process = stack.enter_context(subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            process.stdin.write(program())

            def call(*request):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                if "error" in (answer := json.loads(process.stdout.readline())):
                    raise TrialError(answer["error"])
                return answer["result"]

            return call

        yield start


NOT_EXCLUSIVE = "real = os.open; os.open = lambda path, flags, *a, **k: real(path, flags & ~os.O_EXCL, *a, **k)"
IN_TWO_STEPS = "os.replace = lambda a, b: (os.path.exists(b) and os.unlink(b), time.sleep(0.002), os.rename(a, b))"


@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        ("", "ok", "can do all"),
        ("os.replace = refuse", "failed", "rename a file over another (Operation not supported)"),
        ("os.rename = refuse", "failed", "rename a folder"),
        ("os.fsync = refuse", "failed", "fsync"),
        (NOT_EXCLUSIVE, "failed", "only if there is none"),
        (IN_TWO_STEPS, "warning", "in one step"),
        ("os.utime = refuse", "warning", "renew a file's time"),
        ("mmap.mmap = refuse", "warning", "map a file"),
        ("os.symlink = refuse", "warning", "symbolic links"),
        ("os.link = refuse", "warning", "hard links"),
    ],
)
def test_a_volume_fails_only_for_what_jobs_need_and_is_left_as_it_was(node, tmp_path, fault, verdict, words):
    (tmp_path / "mine").touch()
    with in_new_folder(here := node(fault), str(tmp_path / ".doctor")):
        first = on_one_node(here, "it")[0]
    assert first.verdict == verdict and words in first.text
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_a_volume_that_cannot_remove_a_folder_fails(node, tmp_path):
    with in_new_folder(here := node("os.rmdir = refuse"), str(tmp_path / ".doctor")):
        (found,) = on_one_node(here, "it")
    assert found.verdict == "failed" and "remove a folder (Operation not supported)" in found.text


def test_a_folder_that_was_there_is_neither_used_nor_removed(node, tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(PaddlecrewError, match="exists already"), in_new_folder(here := node(), str(tmp_path)):
        pass
    here("clear")
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        ("", "ok", "files and locks"),
        ("fcntl.flock = lambda *_: None", "warning", "but not locks"),
        ("fcntl.flock = refuse", "warning", "but not locks"),
        (NOT_EXCLUSIVE, "failed", "both be the first"),
        ("real = os.chdir; os.chdir = lambda path: real(path + '-on-its-own-disk')", "failed", "did not see"),
        ("import pathlib; pathlib.Path.read_text = lambda _: 'cached'", "failed", "did not see"),
    ],
)
def test_a_second_node_must_see_the_files_but_need_not_see_the_locks(node, tmp_path, fault, verdict, words):
    with in_new_folder(here := node(), folder := str(tmp_path / ".doctor")):
        found = across_nodes(here, node(fault), folder, seconds=0)
    assert found.verdict == verdict and words in found.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("peer", "outsider", "declared", "doors", "verdict", "words"),
    [
        (True, False, True, [], "ok", "only a declared port"),
        (True, False, False, [], "ok", "not even a declared port"),
        (True, True, True, [], "warning", "does not enforce"),
        (True, True, True, ["allow-neighbours"], "unknown", "allow-neighbours"),
        (False, False, False, [], "failed", "could not connect to another"),
    ],
)
def test_policies_are_enforced_if_a_peer_connects_and_an_outsider_does_not(
    monkeypatch, peer, outsider, declared, doors, verdict, words
):
    for name in ("_BAR_SECONDS", "_ALLOW_SECONDS"):
        monkeypatch.setattr(network, name, 0)
    found = network.judge(lambda: peer, lambda: outsider, lambda: declared, lambda: doors)
    assert found.verdict == verdict and words in found.text


def test_a_plugin_that_is_as_slow_as_its_cluster_to_take_a_policy_up_still_enforces_it(monkeypatch):
    for name in ("_BAR_SECONDS", "_ALLOW_SECONDS"):
        monkeypatch.setattr(network, name, 0)
    peer, outsider = iter([False, True, True]), iter([True, False, False])
    assert network.judge(peer.__next__, outsider.__next__, lambda: True, list, slowness=60).verdict == "ok"


@pytest.mark.parametrize(
    ("peer", "outsider", "verdict"),
    [([True, True, True], [False, True], "warning"), ([True, False, False], [False], "unknown")],
    ids=["a lost packet", "a target that has died"],
)
def test_a_connection_that_fails_for_another_cause_is_no_sign_of_a_policy(monkeypatch, peer, outsider, verdict):
    monkeypatch.setattr(network, "_BAR_SECONDS", -1)
    assert network.judge(iter(peer).__next__, iter(outsider).__next__, lambda: True, list).verdict == verdict


def test_the_test_pod_takes_as_many_connections_as_a_slow_cluster_has_time_for(node):
    call = node()
    port = call("listen", "127.0.0.1", 0)
    assert all(call("connect", "127.0.0.1", port, 5) for _ in range(300))


@pytest.mark.parametrize(
    ("ingress", "is_door"),
    [
        ([], False),
        ([{"from": [{"podSelector": {"matchLabels": {"app": "web"}}}]}], False),
        ([{"from": [{"podSelector": {}}]}], True),
        ([{}], True),
    ],
)
def test_only_a_policy_that_may_admit_the_outsider_excuses_the_plugin(ingress, is_door):
    policy = {"metadata": {"name": "p"}, "spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress}}
    pod = {"metadata": {"labels": {}}}
    assert bool(network.policies_admitting([policy], pod, pod)) == is_door


def complaint(error):
    return f"paddlecrew: cannot reach the operator at http://it ({error}); ranks go on, and so do retries\n"


@pytest.mark.parametrize(
    ("reason", "lasts", "log", "verdict", "words", "takes"),
    [
        ("AgentNotReporting", 100, "", "ok", "reached the operator", 100),
        ("AgentNotReporting", 20, complaint("timed out"), "ok", "reached the operator", 20),
        ("AgentNotReporting", 100, complaint("timed out") + "reached the operator again", "ok", "reached", 100),
        ("AgentNotReporting", 999, "", "unknown", "neither reported nor logged a fault", 120),
        ("AgentNotReporting", 999, complaint("timed out"), "failed", "NetworkPolicies", 30),
        ("AgentNotReporting", 999, complaint("[Errno -2] Name or service not known"), "failed", "DNS", 30),
        ("AgentNotReporting", 999, complaint("[Errno 111] Connection refused"), "failed", "refused see its log", 30),
        ("SandboxFailed", 20, "", "ok", "reached the operator", 20),
        ("SandboxFailed", 999, "", "failed", "SandboxFailed", 30),
        ("QuotaExceeded", 999, "", "failed", "QuotaExceeded", 0),
        ("Starting", 999, "", "unknown", "raise --timeout", 120),
    ],
)
def test_a_slow_pod_is_waited_for_and_only_what_its_agent_met_is_blamed(
    monkeypatch, reason, lasts, log, verdict, words, takes
):
    slept = []
    monkeypatch.setattr(trial_job, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))

    def job():
        status = {"phase": "Pending", "reason": reason} if sum(slept) < lasts else {"phase": "Succeeded"}
        return parse_job({"metadata": {"namespace": "team"}, "status": status})

    found = trial_job.outcome(job, lambda _: log, 120, "http://it", "see its log")
    said = f"{found.text} {found.fix}"
    assert (found.verdict, round(sum(slept))) == (verdict, takes) and words in said
    assert all(blamed == words for blamed in ("DNS", "NetworkPolicies") if blamed in said)
