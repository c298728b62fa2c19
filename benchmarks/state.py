"""What paddlecrew_state costs: the stall of one save, and the time that each fault takes from training."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mean, median

from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS
from benchmarks.results import US, Bound, Comparison, Result
from tests.cluster import wait_until
from tests.jobs import ROOT, job

PEERS = ROOT / ".tools/recovery-peers/bin"
# Peers listen on every address, and look for services of their own. So all get a network with only loopback.
ISOLATED = ["unshare", "-rnu", "sh", "-c", 'hostname localhost && ip link set lo up && exec "$@"', "-"]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
FAULTS, SECONDS_BETWEEN = int(os.environ.get("BENCH_FAULTS", 10)), 30
# Each replica is started again the moment it dies, with no launcher to wait for.
TORCHFT = """
export TORCHFT_LIGHTHOUSE=http://127.0.0.1:29510
"$0" --bind 127.0.0.1:29510 --min_replicas 1 --join_timeout_ms 100 --quorum_tick_ms 10 --heartbeat_timeout_ms 500 &
for rank in 0 1; do (while true; do RANK=$rank "$@"; done) & done
wait
"""


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    megabytes, tensors = (640, 900) if options.untuned else (500, 200)
    flash, copy = "DLRover's Flash Checkpoint", "One memory copy"
    for name, python in (("paddle", sys.executable), ("torch", PEERS / "python")):
        kinds = {US: "commit", f"{name}.save": "save", copy: "copy"} | ({flash: "flash"} if name == "torch" else {})
        must = {f"{name}.save": 10, copy: 1 / 1.5} | ({flash: 1} if name == "torch" else {})
        stall = Comparison(f"Training stalls for a save of {megabytes} MB, {name}", "s", must)
        for run in range(options.runs):
            for contender, kind in kinds.items():
                command = [python, PROGRAMS / "stalls.py", kind, name, str(megabytes), str(tensors)]
                stall.add(contender, _stall(folder / f"{name}-{kind}-{run}", command))
        yield stall
    megabytes = 130 if options.untuned else 100
    lost = Comparison(f"Time lost for each fault, {megabytes} MB of state", "s", {"torchrun": 5, "torchft": 2})
    for contender in (US, *lost.must):
        lost.add(contender, _lost_seconds(folder / contender, contender, megabytes))
    yield lost
    yield Bound("Time not spent on new steps", "%", 100 * lost.samples[US][0] / SECONDS_BETWEEN, 5)


def _stall(folder: Path, command: list) -> float:
    folder.mkdir()
    wait_until_quiet()
    # A /dev/shm of its own, since DLRover leaves its memory there.
    fresh = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "-"]
    environment = {**ENVIRONMENT, "PYTHONPATH": str(ROOT / "operator")}
    subprocess.run([*ISOLATED, *fresh, *command], cwd=folder, env=environment, check=True, capture_output=True)
    seconds = median(json.loads((folder / "stalls.json").read_text()))
    subprocess.run(["rm", "-r", folder], check=True)
    return seconds


def _lost_seconds(folder: Path, contender: str, megabytes: int) -> float:
    folder.mkdir()
    program = [str(PROGRAMS / "killed_often.py"), contender, str(folder), str(megabytes), str(SECONDS_BETWEEN)]
    spec = {"framework": "pytorch", "trainer": {"replicas": 2}, "volume": {}, "recovery": {"maxRestarts": 2 * FAULTS}}
    (folder / "job.json").write_text(json.dumps(job(command=[str(PEERS / "python"), *program], **spec)))
    torchrun = ["--standalone", "--nproc-per-node=2", "--max-restarts=100", "--monitor-interval=0.01"]
    command = {
        US: ["paddlecrew", "run", "job.json"],
        "torchrun": ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", PEERS / "torchrun", *torchrun, *program],
        "torchft": ["sh", "-c", TORCHFT, PEERS / "torchft_lighthouse", PEERS / "python", *program],
    }[contender]
    wait_until_quiet()
    with open(folder / "log", "w") as log:
        run = subprocess.Popen(
            [*ISOLATED, *command], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_until(lambda: all(len(_steps(folder, rank)) > 20 for rank in (0, 1)), f"{contender} to train", 300, 1)
        # A period passes unmeasured, in which each can get ready for a fault.
        began, chance = time.time() + SECONDS_BETWEEN, random.Random(0)
        for fault in range(FAULTS):
            # Not at one point of a contender's own rhythm.
            time.sleep(began + fault * SECONDS_BETWEEN + chance.uniform(5, 10) - time.time())
            os.kill(int(_steps(folder, fault % 2)[-1][3]), signal.SIGKILL)
        ended = began + FAULTS * SECONDS_BETWEEN
        time.sleep(ended - time.time())
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGTERM)
        run.wait()
    return SECONDS_BETWEEN - mean(_useful(_steps(folder, rank), began, ended) for rank in (0, 1)) / FAULTS


def _steps(folder: Path, rank: int) -> list[list[float]]:
    path = folder / f"steps-{rank}"
    return [list(map(float, line.split())) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def _useful(steps: list[list[float]], began: float, ended: float) -> float:
    """Only the last try of a step counts. One that has waited for a peer's return counts as a usual one."""
    last = {step: (start, end) for step, start, end, _ in steps}
    seconds = [min(end, ended) - max(start, began) for start, end in last.values() if end > began and start < ended]
    usual = median(seconds)
    return sum(usual if each > 3 * usual else each for each in seconds)
