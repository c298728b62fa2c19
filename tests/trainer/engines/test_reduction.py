import sys
from pathlib import Path

import pytest
import yaml

from tests.jobs import job
from tests.trainer.jobs import run_file

pytestmark = pytest.mark.slow


def test_buckets_leave_during_the_backward_pass_and_add_up_whichever_layers_and_samples_a_rank_has(tmp_path):
    command = [sys.executable, str(Path(__file__).with_name("reducing.py"))]
    sums = job(command=command, trainer={"replicas": 2}, recovery={"maxRestarts": 0}, volume={"output": "job"})
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(sums))
    assert run_file(tmp_path / "job.yaml", tmp_path).succeeded
