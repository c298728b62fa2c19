"""How a pod asks for its GPUs, and for the cores and memory that feed them."""

import re

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import JobSpec

from .labels import MAIN

DRA_VERSION = "resource.k8s.io/v1"
# The smallest machines that clouds rent have about 4 cores and 15 GiB for each GPU, and the node needs some of that.
_FOR_EACH_GPU = {"cpu": (2, ""), "memory": (4, "Gi")}
_KINDS = ("requests", "limits")
_MIG = re.compile(r"nvidia\.com/mig-.*|mig\.nvidia\.com")


def claim_template_name(job: TrainingJob, gpus: int) -> str:
    return f"{job.stem}-{job.spec.revision}-{gpus}"


def claim_layer(job: TrainingJob, gpus: int) -> Json | None:
    """With DRA, Kubernetes makes a claim for each pod from a template, and frees its devices when the pod ends."""
    if not (gpus and job.spec.trainer.device_class):
        return None
    claim = {"name": "paddlecrew-gpus"}
    return {
        "spec": {
            "resourceClaims": [claim | {"resourceClaimTemplateName": claim_template_name(job, gpus)}],
            "containers": [{"name": MAIN, "resources": {"claims": [claim]}}],
        }
    }


def claim_template_spec(spec: JobSpec, gpus: int) -> Json:
    request = {"deviceClassName": spec.trainer.device_class, "allocationMode": "ExactCount", "count": gpus}
    return {"spec": {"devices": {"requests": [{"name": "gpus", "exactly": request}]}}}


def with_default_requests(pod: Json, gpus: int) -> Json:
    """A pod that asks for nothing is the first to be evicted, and its ranks get one thread each."""
    (main,) = pod["containers"]
    resources = main["resources"]
    named = {name for each in (resources, pod.get("resources") or {}) for kind in _KINDS for name in each.get(kind, ())}
    more = {name: f"{each * gpus}{unit}" for name, (each, unit) in _FOR_EACH_GPU.items() if gpus and name not in named}
    return pod | {"containers": [main | {"resources": resources | {"requests": resources["requests"] | more}}]}


def check_mig(spec: JobSpec) -> None:
    trainer = spec.trainer
    ranks = trainer.replicas * (trainer.gpu if spec.runs_launcher() else spec.processes_of("trainer"))
    over_gloo = any((each.name, each.value) == ("PADDLE_DISTRI_BACKEND", "gloo") for each in spec.env or ())
    if trainer.gpu and ranks > 1 and _MIG.fullmatch(trainer.device) and not (spec.pserver or over_gloo):
        raise SpecError(
            f"spec.trainer: {trainer.device} gives MIG slices, between which NCCL does not work; use whole GPUs, one"
            " rank or spec.pserver, or set PADDLE_DISTRI_BACKEND=gloo in spec.env if the ranks need no NCCL"
        )
