"""Samples a second of `ssd` on one rank and one thread, at both sizes."""

import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS
from benchmarks.results import US, Comparison, Result
from paddlecrew_trainer.recipes.ssd.scenes import write_scenes
from tests.ssd.datasets import FASHION_MNIST

# By size: the batch, the steps, and each peer's loader processes. SSD300 on a CPU spends next to nothing on loading.
ROWS = {
    "small": (32, 24, {"DataLoader": 0, "DataLoader, a loader process": 1}),
    "300": (4, 8, {"DataLoader": 0}),
}
UNTIMED_STEPS = 2


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    for size, (batch, steps, peers) in ROWS.items():
        data = folder / f"scenes-{size}"
        write_scenes(FASHION_MNIST, data, batch * steps, 1)
        row = Comparison(f"ssd, size {size}, batch {batch}, on one rank", "samples/s", dict.fromkeys(peers, 1))
        ours = ["paddlecrew-train", "ssd", f"--data={data}", f"--cache={data}/cache", f"--size={size}"]
        ours += [f"--batch-size={batch}", "--passes=1", "--log-steps=1"]
        for run in range(options.runs):
            row.add(US, batch * _steps_a_second([*ours, f"--output={data}/output-{run}"], steps))
            for peer, workers in peers.items():
                plain = [sys.executable, PROGRAMS / "ssd_plain.py", data, size, batch, workers]
                row.add(peer, batch * _steps_a_second([*map(str, plain)], steps))
        yield row


def _steps_a_second(command: list[str], steps: int) -> float:
    wait_until_quiet()
    ends: dict[int, float] = {}
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        for line in run.stdout or ():
            if step := re.search(rb"step (\d+)/", line):
                ends.setdefault(int(step[1]), time.monotonic())
    return (steps - UNTIMED_STEPS) / (ends[steps] - ends[UNTIMED_STEPS])
