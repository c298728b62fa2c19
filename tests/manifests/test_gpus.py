import pytest

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.manifests.pods import role_templates
from tests.jobs import job
from tests.manifests.test_pods import DEFAULTS, for_main

SLICE = {"gpu": 1, "gpuResource": "nvidia.com/mig-1g.10gb"}


def resources(**spec):
    pods = role_templates(TrainingJob.model_validate(job(**spec)), DEFAULTS)
    return pods["trainer"]["spec"]["containers"][0]["resources"]


@pytest.mark.parametrize(
    ("trainer", "requests", "limits"),
    [
        ({}, {"cpu": "8", "memory": "16Gi"}, {}),
        ({"cpu": 1}, {"cpu": "1", "memory": "16Gi"}, {"cpu": "1"}),
        ({"template": for_main(resources={"limits": {"memory": "1Gi"}})}, {"cpu": "8"}, {"memory": "1Gi"}),
        ({"template": {"spec": {"resources": {"requests": {"cpu": "1"}}}}}, {"memory": "16Gi"}, {}),
    ],
)
def test_a_gpu_pod_requests_what_it_does_not_name_and_gets_no_limit(trainer, requests, limits):
    gpus = {"nvidia.com/gpu": "4"}
    assert resources(trainer={"gpu": 4, **trainer}) == {"requests": requests | gpus, "limits": limits | gpus}


@pytest.mark.parametrize(
    "spec",
    [
        {"trainer": SLICE | {"replicas": 2}},
        {"trainer": SLICE | {"gpu": 2}, "command": ["python", "-m", "paddle.distributed.launch", "train.py"]},
        {"trainer": {"gpu": 2, "deviceClass": "mig.nvidia.com"}},
    ],
)
def test_ranks_that_would_need_nccl_between_mig_slices_are_refused(spec):
    with pytest.raises(SpecError, match="NCCL does not work"):
        resources(**spec)
    assert resources(**spec, env=[{"name": "PADDLE_DISTRI_BACKEND", "value": "gloo"}])


@pytest.mark.parametrize("spec", [{"trainer": SLICE}, {"trainer": SLICE | {"replicas": 2}, "pserver": {}}])
def test_one_rank_or_parameter_servers_may_use_slices(spec):
    assert resources(**spec)["limits"] == {SLICE["gpuResource"]: "1"}
