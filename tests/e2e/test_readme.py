"""The README's walk-through, from its own lines, on a cluster that has nothing of ours yet, or on the one given."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import Cluster
from tests.cluster.programs import find_program
from tests.e2e.conftest import REAL_KUBECONFIG, REAL_NODES
from tests.jobs import ROOT


@pytest.fixture
def walk(request, tmp_path):
    """The lines, and their environment. A cluster that is given has the chart already."""
    section = (ROOT / "README.md").read_text().partition("\n## On a cluster\n")[2]
    lines = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    if REAL_KUBECONFIG or REAL_NODES:
        here, kubeconfig = request.getfixturevalue("here"), tmp_path / "kubeconfig"
        kubeconfig.write_text(here.kubectl("config", "view", "--minify", "--flatten"))
        here.kubectl("--kubeconfig", str(kubeconfig), "config", "set-context", "--current", "--namespace", here.name)
        yield re.sub("^helm install.*", "", lines), os.environ | {"KUBECONFIG": str(kubeconfig)}
    else:
        with Cluster(tmp_path / "cluster", nodes=1) as cluster:
            yield lines, cluster.env


def test_the_cluster_walk_through_ends_with_a_model_on_this_disk(walk, tmp_path):
    lines, environment = walk
    for name in ("charts", "trainer"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), str(Path(find_program("helm")).parent), os.environ["PATH"]]
    )
    environment |= {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    result = subprocess.run(["sh", "-ec", lines], cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert REAL_KUBECONFIG or re.search(r"\b(8|32) nvidia.com/gpu", result.stdout)
    assert "mnist: Succeeded" in result.stdout
    assert float(re.findall(r"pass 3/3, step \d+/\d+: .*accuracy ([.\d]+)", result.stdout)[-1]) > 0.8
    assert any((tmp_path / ".demo/model").glob("*.pdiparams"))
