"""Running Helm on the chart."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from tests.cluster.programs import CHECKOUT, find_program

CHART = CHECKOUT / "charts/paddlecrew"
CRD = CHECKOUT / "crds/trainingjobs.yaml"


class HelmError(Exception):
    pass


def helm(*args: str | Path, input: str = "") -> str:
    done = subprocess.run([find_program("helm"), *args], input=input, capture_output=True, text=True)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def manifests(values: dict[str, Any] | None = None, *flags: str, chart: Path = CHART) -> list[Any]:
    text = helm("template", "paddlecrew", chart, "-f", "-", *flags, input=json.dumps(values or {}))
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def render(values: dict[str, Any] | None = None, *flags: str, chart: Path = CHART) -> dict[str, Any]:
    """Returns the chart's objects by kind, without those for clients."""
    every = manifests(values, *flags, chart=chart)
    return {each["kind"]: each for each in every if each["metadata"].get("namespace") != "kube-public"}


def config(objects: dict[str, Any]) -> dict[str, Any]:
    return json.loads(objects["ConfigMap"]["data"]["config.json"])
