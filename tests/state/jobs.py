"""Runs of tests/scripts/state_job.py."""

import json
import re
import sys

from tests.jobs import ROOT, job

SCRIPT = ROOT / "tests/scripts/state_job.py"
PYTHONS = {"paddle": sys.executable, "pytorch": str(ROOT / ".tools/pytorch/bin/python")}


def training(framework, output, *args, faults=(), replicas=2, name="job"):
    plan = [dict(zip(("rank", "in", "after"), each, strict=True)) for each in faults]
    env = [{"name": "FAULTS", "value": json.dumps(plan)}, {"name": "PYTHONDONTWRITEBYTECODE", "value": "1"}]
    return job(
        name,
        framework=framework,
        command=[PYTHONS[framework], str(SCRIPT), framework, *args],
        env=env,
        trainer={"replicas": replicas},
        volume={"output": output},
        recovery={"maxRestarts": len(faults)},
    )


def logs(output):
    return [path.read_text() for path in sorted(output.glob("logs/trainer-*/log.txt"))]


def endings(output):
    return [re.findall(r"rank \d+ ends at .*", log)[-1] for log in logs(output)]


def sources(output):
    """For each rank, the step and the place that each attempt went on from."""
    return [
        [(int(step), place) for step, place in re.findall(r"after step (\d+), from (.*)", log)] for log in logs(output)
    ]


def finish(runs, resource, *options):
    result = runs.finish(resource, "-o", "json", *options)
    assert result.stdout, result.stderr
    print(result.stderr[-8000:])
    return json.loads(result.stdout)["status"]
