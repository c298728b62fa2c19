import os

import pytest

from tests.jobs import job

TWO_PODS = {"replicas": 2, "gpu": 1}


@pytest.mark.parametrize(
    "spec",
    [
        {"trainer": TWO_PODS},
        {"trainer": {"gpu": 1}, "pserver": {"gpu": 1}},
        {"prepare": {"command": ["true"], "gpu": 2}},
    ],
)
def test_a_job_that_needs_more_gpus_than_there_are_is_refused(runs, spec):
    result = runs.finish(job(**spec), env=os.environ | {"CUDA_VISIBLE_DEVICES": "3"})
    assert result.returncode == 2 and "needs 2 devices in all, but this machine shows 1" in result.stderr


def test_with_no_gpu_visible_it_runs_on_cpu_and_says_what_else_it_passes_over(runs):
    template = {"spec": {"nodeSelecter": {}, "containers": [{"name": "main", "env": [], "workDir": "/"}]}}
    result = runs.finish(job(trainer=TWO_PODS, template=template), env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 0 and "shows no GPU" in result.stdout
    assert "neither checked nor applied here: main.workDir, nodeSelecter\n" in result.stdout
