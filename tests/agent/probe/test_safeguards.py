"""What sitecustomize does even with the probe off."""

import sys

import pytest

from tests.agent.harness import shell

# No GPU is at hand, so this stands in for a CUDA build on one card. What it cannot compute comes out as zeros.
PADDLE = """
from types import SimpleNamespace as N
import os
__version__, card, works = "2.6.2", {card}, {works}
version = N(**{version})
device = N(cuda=N(device_count=lambda: 1, get_device_capability=lambda _: card, get_device_name=lambda _: "H100"))
is_compiled_with_cuda = lambda: True
def set_device(_): open(os.environ["OUTPUT_DIR"] + "/tried", "w")
class to_tensor(list):
    __add__ = lambda self, other: to_tensor((a + b) * works for a, b in zip(self, other))
    numpy = tolist = lambda self: self
"""
WARNING = "W0102 12:00:00.1 7 gpu_resources.cc:106] The GPU compute capability in your current machine is 90, which"
UNTIL_TRIED = """
import mmap, os, time, paddle
library = mmap.mmap(os.open("libpaddle.so", os.O_RDWR), 0)
deadline = time.monotonic() + 20
while not os.path.exists(os.environ["OUTPUT_DIR"] + "/tried") and time.monotonic() < deadline:
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("card", "archs", "works", "tried", "probe"),
    [
        ((9, 0), None, False, True, "1"),
        ((9, 0), None, False, True, "0"),
        ((9, 0), None, True, True, "1"),
        ((8, 9), None, True, False, "1"),
        ((9, 0), [80, 90], True, False, "1"),
        ((8, 0), [86, 90], False, True, "1"),
        ((12, 0), [90, 100], False, True, "1"),
    ],
)
def test_a_program_on_a_card_that_its_paddle_cannot_serve_fails_at_its_import(
    start, tmp_path, card, archs, works, tried, probe
):
    version = f"dict(cuda_archs=lambda: {archs})" if archs else {}
    (tmp_path / "paddle.py").write_text(PADDLE.format(card=card, works=works, version=version))
    script = f"{sys.executable} -c 'import paddle; print(\"computed\")' || true"
    pod = start(shell(script), env={"PYTHONPATH": str(tmp_path), "PADDLECREW_PROBE": probe}).run()
    rank = pod.ended()
    assert (b"computed" in pod.log(), (pod.output / "tried").exists()) == (works, tried)
    assert rank["state"] == ("succeeded" if works else "failed")
    if not works:
        assert (rank["diagnosis"]["reason"], rank["diagnosis"]["retry"]) == ("CudaNotAvailable", False)
        assert "H100" in rank["diagnosis"]["message"]


@pytest.mark.parametrize("works", [False, True])
def test_a_script_that_replaces_pythonpath_and_hides_its_output_is_checked_too(start, tmp_path, works):
    (tmp_path / "paddle.py").write_text(PADDLE.format(card=(9, 0), works=works, version={}))
    (tmp_path / "libpaddle.so").write_text("code")
    (tmp_path / "train.py").write_text(UNTIL_TRIED)
    script = f"cd {tmp_path}; PYTHONPATH=. {sys.executable} train.py > train.log 2>&1"
    pod = start(shell(script), devices=1).run()
    rank = pod.ended()
    assert (pod.output / "tried").exists()
    assert (rank["state"], rank["warnings"]) == ("succeeded" if works else "failed", [])
    assert works or rank["diagnosis"]["reason"] == "CudaNotAvailable"


@pytest.mark.parametrize("works", [False, True])
def test_where_sitecustomize_is_not_loaded_the_trial_decides_and_not_paddles_warning(start, tmp_path, works):
    (tmp_path / "paddle.py").write_text(PADDLE.format(card=(9, 0), works=works, version={}))
    (tmp_path / "libpaddle.so").write_text("code")
    (tmp_path / "train.py").write_text(
        UNTIL_TRIED.replace("deadline = ", f"print({WARNING!r}, flush=True)\ndeadline = ")
    )
    rank = start(shell(f"cd {tmp_path}; PYTHONPATH=. {sys.executable} train.py"), devices=1).run().ended()
    assert rank["state"] == ("succeeded" if works else "failed")
    assert works or rank["diagnosis"]["reason"] == "CudaNotAvailable"


@pytest.mark.parametrize("then", ["sleep 600", "true"])
def test_where_no_sum_can_be_tried_paddles_warning_fails_the_rank(start, then):
    diagnosis = start(shell(f"echo '{WARNING}'; {then}"), devices=1).run().ended()["diagnosis"]
    assert (diagnosis["reason"], diagnosis["retry"]) == ("CudaNotAvailable", False)


@pytest.mark.parametrize("probe", ["1", "0"])
def test_paddles_warning_fails_no_rank_whose_sum_was_right(start, tmp_path, probe):
    (tmp_path / "paddle.py").write_text(PADDLE.format(card=(9, 0), works=True, version={}))
    script = f"{sys.executable} -c 'import paddle'; echo '{WARNING}'"
    pod = start(shell(script), devices=1, env={"PYTHONPATH": str(tmp_path), "PADDLECREW_PROBE": probe}).run()
    assert pod.ended()["state"] == "succeeded" and (pod.output / "tried").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "options", "settings", "folder"),
    [
        ("", "--log_dir mine", {"launcher": True}, "mine"),
        ("PADDLE_LOG_DIR=mine PADDLECREW_PROBE=0", "", {}, "mine"),
        ("", "", {"framework": "pytorch", "role": "prepare"}, "log"),
        # With this flag it prints a failed worker's environment, as Paddle 2.6 always does.
        ("exec > train.log 2>&1; FLAGS_print_launcher_env=1", "--log_dir mine", {"launcher": True}, "mine"),
        ("PYTHONPATH=. FLAGS_print_launcher_env=1", "--log_dir mine", {"launcher": True}, "out/logs/trainer-0"),
    ],
)
def test_a_launcher_leaves_its_workers_logs_on_the_volume_and_no_secret(
    start, tmp_path, before, options, settings, folder
):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.py").write_text("print('trained'); raise SystemExit(3)")
    command = shell(f"{before} {sys.executable} -m paddle.distributed.launch {options} train.py")
    pod = start(command, env={"TOKEN": "hunter2"}, working_dir=".", **settings).run()
    assert pod.ended()["exit_code"] == 3
    assert "trained" in (tmp_path / "data" / folder / "workerlog.0").read_text()
    assert [path for path in (tmp_path / "data").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []
