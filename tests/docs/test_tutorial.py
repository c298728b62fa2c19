"""The pages that have the reader write a program, from their own files and lines."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cluster import Cluster
from tests.docs.pages import blocks
from tests.jobs import ROOT

pytestmark = pytest.mark.slow

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def follow(heading, folder, environment):
    """Runs the commands of one section, and returns what they print."""
    section = TUTORIAL.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = environment | {"PATH": path, "XDG_CACHE_HOME": str(folder.parent / "cache")}
    command = ["sh", "-ec", "".join(blocks(section, "sh"))]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    return result.stdout


def without_losses(text):
    return re.sub(r"loss: \S+", "loss", text).splitlines()


def test_the_first_job_survives_its_crash_here_and_on_a_cluster(tmp_path):
    folder = tmp_path / "first-job"
    folder.mkdir()
    for name, language in (("train.py", "python"), ("job.yaml", "yaml")):
        (folder / name).write_text(*blocks(TUTORIAL, language))

    printed = follow("Run it on this machine", folder, dict(os.environ))
    assert set(without_losses(*blocks(TUTORIAL, "text"))) <= set(without_losses(printed))

    with Cluster(tmp_path / "cluster", nodes=1) as cluster:
        cluster.install_chart()
        printed = follow("Run it on a cluster", folder, cluster.env)
    assert "line: Succeeded" in printed and "output/step-200.pdparams" in printed
    assert (folder / "model/step-400.pdparams").exists()


def test_the_recipe_of_ones_own_learns_its_line(tmp_path):
    (tmp_path / "fit.py").write_text(*blocks((ROOT / "docs/recipes/writing.md").read_text(), "python"))
    inputs = np.random.default_rng(0).normal(size=(500, 2))
    np.save(tmp_path / "rows.npy", np.column_stack([inputs, inputs @ [2, -3]]))
    subprocess.run([sys.executable, "fit.py", "line", "--data", "rows.npy"], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "output/model/metrics.json").read_text())["error"] < 0.1
