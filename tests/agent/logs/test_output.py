import os
import re
import threading
from pathlib import Path

import pytest

from paddlecrew.agent.logs.output import LauncherEnvFilter, Output
from tests.agent.harness import program, shell, until


def peak_megabytes(pod):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pod.agent.pid}/status").read_text())[1]) / 1024


def test_lines_are_prefixed_for_the_pod_and_exact_in_the_log(start):
    pod = start(shell(r"printf 'one\n\377\376\n'; printf '10%%\r20%%\r\n' >&2; printf last"), processes=2).run()
    pod.ended(0), pod.ended(1)
    assert pod.log("trainer-1") == b"one\n\xff\xfe\n10%\r20%\r\nlast"
    ours = [line for line in pod.stdout.splitlines() if line.startswith(b"[trainer-1] ")]
    assert ours == [b"[trainer-1] " + text for text in (b"one", b"\xff\xfe", b"20%", b"last")]


def test_a_bar_is_one_line_without_colours_for_the_pod_and_in_a_failures_tail(start):
    pod = start(shell(r"for n in $(seq 300); do printf '\r\033[32m%s/300\033[0m' $n; done; exit 1")).run()
    assert pod.ended()["log_tail"] == "300/300\n"
    assert pod.stdout.count(b"/300") < 4 and b"[trainer-0] 300/300\n" in pod.stdout and b"\x1b" not in pod.stdout
    assert pod.log().count(b"\r\x1b[32m") == 300


def read_by(on_line):
    """The pipe to write to, and an event for the end."""
    (reading, writing), ended = os.pipe(), threading.Event()
    Output("trainer-0", reading, open(os.devnull, "wb"), ended.set, on_line)  # noqa: SIM115
    return open(writing, "wb", buffering=0), ended


def test_a_reader_gets_a_redraw_before_the_next_one_ends_it():
    lines = []
    pipe, ended = read_by(lines.append)
    with pipe:
        pipe.write("\r\x1b[1m训 1/9".encode())
        assert until(lambda: lines) == ["训 1/9"]
    assert ended.wait(60) and lines == ["训 1/9"]


@pytest.mark.parametrize(("count", "least", "most"), [(8000, 8000, 8000), (400_000, 8000, 100_000)])
def test_a_reader_gets_all_of_a_burst_and_the_latest_of_a_flood(count, least, most):
    lines, written = [], [f"step {n} " + "x" * 100 for n in range(count)]
    pipe, ended = read_by(lines.append)
    with pipe:
        pipe.write("\n".join(written).encode())
    assert ended.wait(60) and least <= len(lines) <= most
    assert lines[-10:] == written[-10:] and set(lines) <= set(written)


def test_a_reader_that_raises_does_not_stop_the_output(capfd):
    pipe, ended = read_by(int)
    with pipe:
        pipe.write(b"one\ntwo\n")
    assert ended.wait(60)
    out = capfd.readouterr().out
    assert "[trainer-0] two" in out and out.count("cannot read progress") == 1


def test_a_line_without_an_end_is_shown_while_the_rank_runs(start):
    pod = start(shell("printf loading; sleep 600")).run()
    assert until(lambda: pod.stdout) == b"[trainer-0] loading\n"


@pytest.mark.parametrize(
    "flood", ["yes 'a line of sixty or so characters, as training logs have them'", "cat /dev/zero"]
)
def test_a_flood_of_output_neither_stops_the_agent_nor_grows_it(start, tmp_path, flood):
    (tmp_path / "data/out/logs/trainer-0").mkdir(parents=True)
    (tmp_path / "data/out/logs/trainer-0/log.txt").symlink_to(os.devnull)
    pod = start(shell(f"{flood} | head -c 200000000; exit 1"), stdout=os.devnull)
    pod.ready()
    before = peak_megabytes(pod)
    assert len(pod.run().ended()["log_tail"]) == 8192
    assert peak_megabytes(pod) < before + 4


def test_a_full_disk_does_not_stop_the_rank_or_its_output(start, tmp_path):
    (tmp_path / "data/out/logs/trainer-0").mkdir(parents=True)
    (tmp_path / "data/out/logs/trainer-0/log.txt").symlink_to("/dev/full")
    pod = start(["echo", "still here"]).run()
    assert pod.ended()["state"] == "succeeded"
    assert b"[trainer-0] still here\n" in pod.stdout and b"No space left" in pod.stdout


def test_the_last_progress_and_the_ranks_own_diagnosis_arrive_with_its_end(start):
    source = """
        for step in range(50_000):
            report(step=step, loss=1 / (step + 1)) if step % 100 == 99 else None
        report(accuracy=0.5, error={"reason": "Bad data!", "message": "row 3", "retry": False})
        sys.exit(1)
    """
    rank = start(program(source)).run().ended()
    assert (rank["progress"]["step"], rank["progress"]["metrics"]) == (49_999, {"loss": 2e-5, "accuracy": 0.5})
    assert rank["diagnosis"] == {"reason": "Baddata", "message": "row 3", "retry": False}


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_a_launchers_dump_of_its_environment_is_left_out_however_it_arrives(size):
    text, env_filter = b"code 3 log workerlog.0 \nenv {'TOKEN': 'hunter2'}\nnext\n" * 2, LauncherEnvFilter()
    cleaned = b"".join(env_filter.clean(text[at : at + size]) for at in range(0, len(text), size))
    assert cleaned == text.replace(b"TOKEN': 'hunter2", b"(not stored)")
