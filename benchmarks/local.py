"""On this machine alone: from the command until every rank has done a step."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS, last_mark
from benchmarks.results import US, Comparison, Result
from tests.jobs import ROOT, job

FLOOR = "no launcher and no rendezvous"
PEER = "paddle.distributed.launch"
# Paddle 3.0.0's launcher starts pservers and trainers together, and then fails.
OLD_PYTHON = str(ROOT / ".tools/paddle-2.6/bin/python")


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    ranks = options.ranks
    modes = {
        "collective": (sys.executable, "collective.py", {}, [f"--nproc_per_node={ranks}"]),
        "one pserver, Paddle 2.6.2": (
            OLD_PYTHON,
            "parameter_server.py",
            {"pserver": {}},
            ["--server_num=1", f"--trainer_num={ranks}"],
        ),
    }
    (folder / "end").touch()
    for mode, (python, program, spec, flags) in modes.items():
        row = Comparison(
            f"One machine, until each of {ranks} ranks has done a step: {mode}", "s", {PEER: 2, FLOOR: None}
        )
        script = [str(PROGRAMS / program), str(folder)]
        (folder / "job.json").write_text(
            json.dumps(job(command=[python, *script], trainer={"processes": ranks}, **spec))
        )
        commands = {US: ["paddlecrew", "run", "job.json"], PEER: [python, "-m", PEER, *flags, *script]}
        # Whether one of the launcher's ranks sleeps is chance, so this takes more runs.
        for _ in range(options.runs * (1 if spec else 3)):
            row.add(FLOOR, _import_seconds(python, ranks + 1) if spec else _alone_seconds(script, folder, ranks))
            for contender, command in commands.items():
                wait_until_quiet()
                began = time.time()
                environment = os.environ | {"OMP_NUM_THREADS": "1"}
                quiet = subprocess.DEVNULL
                with subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet) as run:
                    try:
                        row.add(contender, last_mark(folder, "step", ranks) - began)
                    finally:
                        # The launcher would wait for its pserver for ever.
                        run.terminate()
        yield row


def _alone_seconds(script: list[str], folder: Path, copies: int) -> float:
    """Copies of the script that know nothing of each other. No launcher can be quicker."""
    wait_until_quiet()
    began, command = time.time(), [sys.executable, "-W", "ignore", *script]
    for process in [subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) for _ in range(copies)]:
        process.wait()
    return last_mark(folder, "step", copies) - began


def _import_seconds(python: str, processes: int) -> float:
    """A parameter-server script cannot run alone, so this only imports Paddle as often."""
    wait_until_quiet()
    began, command = time.time(), [python, "-W", "ignore", "-c", "import paddle, os; os._exit(0)"]
    for process in [subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) for _ in range(processes)]:
        process.wait()
    return time.time() - began
