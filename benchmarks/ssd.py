"""Samples a second of `ssd` on one rank with one thread of arithmetic, at both sizes."""

import os
import re
import signal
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

BATCHES_AND_STEPS = {"small": (32, 22), "300": (4, 6)}
UNTIMED_STEPS = 2
_PLAIN = [sys.executable, str(PROGRAMS / "ssd_plain.py")]
_TUNE = "import runpy, paddlecrew_trainer.training.cpu_tuning as cpu; cpu.tune_process(); runpy.run_path({!r})"
# The second shows how much of our lead comes from the settings of the process, which any script could copy.
PEERS = {"DataLoader": _PLAIN, "DataLoader, our tuning": [sys.executable, "-c", _TUNE.format(_PLAIN[1])]}


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    for size, (batch, steps) in BATCHES_AND_STEPS.items():
        data = folder / f"scenes-{size}"
        # Twice as many as are timed, so that the loaders never run out of work.
        write_scenes(FASHION_MNIST, data, 2 * batch * steps, 1)
        row = Comparison(f"ssd, size {size}, batch {batch}", "samples/s", dict.fromkeys(PEERS) | {"DataLoader": 1})
        ours = ["paddlecrew-train", "ssd", f"--data={data}", f"--cache={data}/cache", f"--size={size}"]
        ours += [f"--batch-size={batch}", "--passes=1", "--log-steps=1"]
        for run in range(options.runs):
            row.add(US, batch * _steps_a_second([*ours, f"--output={data}/output-{run}"], steps))
            for peer, command in PEERS.items():
                row.add(peer, batch * _steps_a_second([*command, str(data), size, str(batch)], steps))
        yield row


def _steps_a_second(command: list[str], steps: int) -> float:
    wait_until_quiet()
    ends: dict[int, float] = {}
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        for line in run.stdout or ():
            if step := re.search(rb"step (\d+)/", line):
                ends[int(step[1])] = time.monotonic()
                if int(step[1]) == steps:
                    run.send_signal(signal.SIGINT)
    return (steps - UNTIMED_STEPS) / (ends[steps] - ends[UNTIMED_STEPS])
