"""The README's walk-through, from its own lines, on a cluster that has nothing of ours yet."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.cluster import Cluster
from tests.cluster.programs import find_program
from tests.jobs import ROOT


def test_the_cluster_walk_through_ends_with_a_model_on_this_disk(tmp_path):
    section = (ROOT / "README.md").read_text().partition("\n## On a cluster\n")[2]
    lines = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    for name in ("charts", "trainer"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), str(Path(find_program("helm")).parent), os.environ["PATH"]]
    )
    with Cluster(tmp_path / "cluster", nodes=1) as cluster:
        environment = cluster.env | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        result = subprocess.run(["sh", "-ec", lines], cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert "8 nvidia.com/gpu" in result.stdout and "mnist: Succeeded" in result.stdout
    assert float(re.findall(r"pass 3/3, step \d+/\d+: .*accuracy ([.\d]+)", result.stdout)[-1]) > 0.8
    assert any((tmp_path / ".demo/model").glob("*.pdiparams"))
