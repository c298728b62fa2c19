"""Runs training jobs through `paddlecrew run`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.trainer.conftest import read_weights

PROBES = Path(__file__).with_name("probes.py")
TEMPLATES = Path(__file__).parents[2] / "trainer/jobs"


@dataclass
class Job:
    status: dict
    output: Path

    @property
    def succeeded(self):
        return self.status["phase"] == "Succeeded"

    @property
    def metrics(self):
        return self.status["progress"]["metrics"]

    @property
    def weights(self):
        return read_weights(self.output)

    def log(self, rank):
        return (self.output / f"logs/trainer-{rank}/log.txt").read_text()


def run_file(file, volume):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["paddlecrew", "run", file, "--volume", volume, "-o", "json"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    print(result.stderr)
    status = json.loads(result.stdout)["status"]
    return Job(status, volume / status["outputDir"])


def run_job(volume, *arguments, trainers, pserver=None, data="$(DATA_DIR)", output="job", prefix=()):
    """Trains one of the probes, or a real recipe."""
    spec = {
        "command": [*prefix, sys.executable, str(PROBES), *map(str, arguments), "--data", str(data)],
        "trainer": {"replicas": trainers},
        "volume": {"output": output},
    }
    if pserver:
        spec["pserver"] = pserver
    job = {"apiVersion": "paddlecrew.io/v1", "kind": "TrainingJob", "metadata": {"name": "probe"}, "spec": spec}
    (volume / "job.yaml").write_text(yaml.safe_dump(job))
    return run_file(volume / "job.yaml", volume)


def run_through_fault(volume, *arguments, **job):
    ended = run_job(volume, *arguments, **job)
    assert (ended.succeeded, ended.status["attempt"]) == (True, 1)
    assert not (volume / "fault.json").exists()
    return ended
