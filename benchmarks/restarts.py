"""On this machine alone: from the kill of a rank of an unchanged script until each rank has done a step again."""

import json
import os
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS, last_mark
from benchmarks.results import US, Comparison, Result
from benchmarks.state import ENVIRONMENT, ISOLATED, PEERS
from tests.cluster import wait_until
from tests.jobs import ROOT, job

LAUNCH = "paddle.distributed.launch"
# As in any real run, the fault comes when the start is over.
_TRAINING_SECONDS = 40
# It restarts nothing without etcd, so it is started again the moment that it ends.
_AGAIN = ["sh", "-c", 'while true; do "$@"; done', "-"]


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    per_node = f"--nproc_per_node={options.ranks}"
    elastic = ["--standalone", per_node, "--max-restarts=100", "--monitor-interval=0.01"]
    torch_peers = {
        "torchrun": ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", PEERS / "torchrun", *elastic],
        "ft_launcher": [PEERS / "ft_launcher", "--ignore-missing-fault-tol-cfg", *elastic],
    }
    nlp = ROOT / ".tools/paddlenlp/bin/python"
    for script, python, peers, lead in (
        ("collective.py", sys.executable, {LAUNCH: [*_AGAIN, sys.executable, "-m", LAUNCH, per_node]}, 10),
        ("nlp_trainer.py", nlp, {LAUNCH: [*_AGAIN, nlp, "-m", LAUNCH, per_node]}, 5),
        ("ddp.py", PEERS / "python", torch_peers, 10),
    ):
        row = Comparison(f"A rank of {script} is killed, until each has done a step", "s", dict.fromkeys(peers, lead))
        for contender, launcher in {US: [str(python)], **peers}.items():
            marks = folder / f"{script}-{contender}"
            marks.mkdir()
            command = [*launcher, str(PROGRAMS / script), str(marks)]
            if contender == US:
                spec = {"trainer": {"processes": options.ranks}, "recovery": {"maxRestarts": options.runs}}
                framework = "pytorch" if peers is torch_peers else "paddle"
                (marks / "job.json").write_text(json.dumps(job(command=command, framework=framework, **spec)))
                command = ["paddlecrew", "run", "job.json"]
            for seconds in _restarts(marks, command, options):
                row.add(contender, seconds)
        yield row


def _restarts(marks: Path, command: list, options: Namespace) -> Iterator[float]:
    wait_until_quiet()
    environment = {**ENVIRONMENT, "PADDLE_DISTRI_BACKEND": "gloo"}
    with open(marks / "output", "w") as log:
        run = subprocess.Popen(
            [*ISOLATED, *command], cwd=marks, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        killed = None
        for left in reversed(range(options.runs + 1)):
            victim = wait_until(lambda: next(marks.glob("step *-1"), None), "a step", 120)
            stepped = last_mark(marks, "step", options.ranks)
            if killed:
                yield stepped - killed
            if left:
                time.sleep(_TRAINING_SECONDS)
                killed = time.time()
                os.kill(int(victim.name.split()[2].partition("-")[0]), signal.SIGKILL)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGTERM)
        run.wait()
