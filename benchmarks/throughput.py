"""Samples a second of mnist on one rank, and what the agent adds to that rank."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.api import cpu_seconds, peak_megabytes, wait_until_quiet
from benchmarks.marks import PROGRAMS
from benchmarks.results import US, Bound, Comparison, Result
from paddlecrew_trainer.digits import write_digits
from paddlecrew_trainer.recipes.mnist.dataset import encode_idx, read_idx
from tests.jobs import job

SAMPLES, PASSES = 60_000, 3
PEERS = {"Model.fit": 0, "Model.fit, a loader process": 1}


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    data = _digits_repeated(folder / "mnist")
    row = Comparison("mnist on one rank and one thread", "samples/s", dict.fromkeys(PEERS, 1.5))
    batch = "400" if options.untuned else "256"
    command = ["paddlecrew-train", "mnist", "--data", str(data), "--batch-size", batch]
    resource = job(command=command, passes=PASSES, volume={})
    (folder / "job.json").write_text(json.dumps(resource))
    agent_costs: list[tuple[float, float, float]] = []
    for _ in range(options.runs):
        row.add(US, _rate(["paddlecrew", "run", "job.json"], folder, lambda pid: agent_costs.append(_agent_cost(pid))))
        for peer, workers in PEERS.items():
            arguments = [str(data), "fit", str(PASSES), str(workers), batch]
            row.add(peer, _rate([sys.executable, str(PROGRAMS / "fit.py"), *arguments], folder))
    yield row
    first, last = agent_costs[0 :: PASSES - 1], agent_costs[PASSES - 2 :: PASSES - 1]
    agent, rank, _ = np.sum(last, axis=0) - np.sum(first, axis=0)
    yield Bound("The agent's CPU time, of its training rank's", "%", float(100 * agent / rank), 1)
    yield Bound("The agent's peak memory", "MB", max(cost[2] for cost in agent_costs), 25)


def _digits_repeated(folder: Path) -> Path:
    """As many as all of MNIST, so that a pass is as long."""
    write_digits(folder)
    for path in folder.glob("train-*"):
        array = read_idx(path, 3 if "images" in path.name else 1)
        path.write_bytes(encode_idx(np.concatenate([array] * (SAMPLES // len(array)))))
    return folder


def _rate(command: list[str], folder: Path, after_pass: Callable[[int], None] = lambda _: None) -> float:
    """From the end of the first pass to the end of the last, with the evaluations and saves between."""
    wait_until_quiet()
    ends, environment = [], os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        for line in run.stdout or ():
            if line.startswith((b"accuracy", b"[trainer-0]")) and b"accuracy" in line:
                ends.append(time.time())
                if len(ends) < PASSES:
                    after_pass(run.pid)
    return SAMPLES * (PASSES - 1) / (ends[PASSES - 1] - ends[0])


def _agent_cost(runner: int) -> tuple[float, float, float]:
    def child(pid: int) -> int:
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    agent = child(runner)
    return cpu_seconds(agent), cpu_seconds(child(agent)), peak_megabytes(agent)
