"""A job's pods and its ConfigMap."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import jinja2
from typing_extensions import Self

from paddlecrew.api.core_v1 import PodTemplate
from paddlecrew.api.job import KIND, TrainingJob
from paddlecrew.api.model import Json, Model
from paddlecrew.coordinator.types import Worker
from paddlecrew.protocol.messages import AUDIENCE
from paddlecrew.protocol.roles import ROLES, Role
from paddlecrew.protocol.settings import PREPARED, variable_for

from . import labels
from .affinity import away_from_own_pods
from .agent import PYTHON_FLAGS, ZIPAPP, runs_prepare_program, settings_of, settings_text, zipapp_in_base64
from .containers import check_layer, may_have_gpus, settle_containers
from .gang_schedulers import join, scheduling_layer
from .gpus import DRA_VERSION, check_mig, claim_layer, claim_template_name, claim_template_spec, with_default_requests
from .prepare import check_requirements, like_trainers
from .strategic_merge import merge

_HOME = "/var/run/paddlecrew"
# What the chart's template may change, as well as a job's.
_BASE = {
    "metadata": {
        # A mesh's proxy answers for ports that nobody listens on yet, slows collectives, and may keep a pod alive.
        "labels": {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"},
        "annotations": {
            "linkerd.io/inject": "disabled",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        },
    },
    "spec": {
        "terminationGracePeriodSeconds": 30,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # Otherwise a pod on the host's network asks its node's DNS, which does not know the operator's Service.
        "dnsPolicy": "ClusterFirstWithHostNet",
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    },
}


class ClusterDefaults(Model):
    """The operator's config.json, which the chart writes."""

    url: str = ""
    cpu_image: str = ""
    gpu_image: str = ""
    pod_template: Json | None = None
    gpu_pod_template: Json | None = None

    def matching(self, images: Iterable[str]) -> Self:
        """With the versions that a job's other pods have, since an upgrade must not mix two in one gang."""
        running = {_image_name(image): image for image in set(images)}
        ours = {"cpu_image": self.cpu_image, "gpu_image": self.gpu_image}
        return self.model_copy(update={field: running.get(_image_name(image), image) for field, image in ours.items()})


def _image_name(image: str) -> str:
    return re.split("[:@]", image.rpartition("/")[2])[0]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), undefined=jinja2.StrictUndefined)
    return environment.get_template("pod.json.j2")


def claims_of(job: TrainingJob) -> dict[str, str]:
    """The volume's name for each claim. A claim that two volumes of a pod name hangs the kubelet."""
    claims = {job.spec.volume.claim_name: "data"} if job.spec.volume else {}
    for index, dataset in enumerate(job.spec.datasets or []):
        claims.setdefault(dataset.claim_name, f"dataset-{index}")
    return claims


def _claims_gpus(*templates: PodTemplate | None) -> bool:
    """A template of the wrong shape is refused when it is merged."""
    with suppress(AttributeError, TypeError):
        containers = [
            each for template in templates if template for each in (template.spec or {}).get("containers", [])
        ]
        return any(may_have_gpus(each) for each in containers if each.get("name") == labels.MAIN)
    return False


def role_templates(job: TrainingJob, defaults: ClusterDefaults, default_requests: bool = True) -> dict[Role, Json]:
    check_mig(job.spec)
    templates = {role: role_template(job, role, defaults) for role in job.spec.roles()}
    for role, own in job.spec.roles().items() if default_requests else ():
        templates[role]["spec"] = with_default_requests(templates[role]["spec"], own.gpu)
    return templates


def role_template(job: TrainingJob, role: Role, defaults: ClusterDefaults) -> Json:
    """What all pods of a role share. Raises SpecError."""
    spec = job.spec
    with_gpus = {name for name, own in spec.roles().items() if own.gpu or _claims_gpus(spec.template, own.template)}
    # One image for all roles: a pserver must run the trainers' version of Paddle.
    image = spec.image or (defaults.gpu_image if with_gpus else defaults.cpu_image)
    own = spec.roles()[role]
    claims = claim_layer(job, own.gpu)
    amounts = {"cpu": own.cpu, "memory": own.memory, spec.trainer.gpu_resource: 0 if claims else own.gpu}
    command = ["python3", *PYTHON_FLAGS, f"{_HOME}/agent/{ZIPAPP}", f"{_HOME}/agent/{role}.json"]
    text = _template().render(
        job=job,
        spec=spec.to_json(),
        image=image,
        command=command,
        resources={name: str(amount) for name, amount in amounts.items() if amount},
        claims=claims_of(job),
        data_dir=spec.volume.mount_path if spec.volume else f"{_HOME}/scratch",
        config_map=_config_map_name(job),
        url=defaults.url,
        home=_HOME,
        audience=AUDIENCE,
        index_label=labels.INDEX,
        agent_variable=variable_for,
    )
    ours: Json = json.loads(text)
    # What the job's own fields say outranks the cluster's defaults, and its templates outrank both.
    layers = {
        "the chart's GPU pod defaults": defaults.gpu_pod_template if role in with_gpus else None,
        "spec": ours,
        "spec.trainer.deviceClass": claims,
        "spec.scheduling": scheduling_layer(job),
        "spec.template": spec.template and spec.template.to_json(),
        "spec.trainer.template": like_trainers(spec) if ROLES[role].installs and not spec.prepare else None,
        f"spec.{role}.template": own.template and own.template.to_json(),
    }
    pod = merge(_BASE, defaults.pod_template or {}, "the chart's pod defaults")
    for path, layer in layers.items():
        if not layer:
            continue
        pod = merge(pod, layer, path)
        if path.startswith("spec"):
            check_layer(pod["spec"], ours["spec"]["containers"][0], spec.trainer.gpu_resource, path)
    return pod | {"spec": settle_containers(pod["spec"])}


def pod_of(job: TrainingJob, worker: Worker, template: Json) -> Json:
    template = away_from_own_pods(job, template) if worker.apart else template
    place = {
        labels.ROLE: worker.role,
        labels.INDEX: str(worker.index),
        labels.ATTEMPT: str(worker.attempt),
        labels.REVISION: worker.revision,
    }
    metadata = metadata_of(job, worker.name)
    metadata["labels"] = template["metadata"]["labels"] | metadata["labels"] | place
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | metadata, "spec": template["spec"]}
    if worker.only_installs:
        (main,) = template["spec"]["containers"]
        main = main | {"env": [*main["env"], {"name": PREPARED, "value": "1"}]}
        pod["spec"] = template["spec"] | {"containers": [main]}
    return join(job, pod, worker.role, worker.group) if worker.group else pod


def config_map_of(job: TrainingJob, templates: dict[Role, Json]) -> Json:
    """Commands travel in here, because the kubelet would expand $(NAME) in a pod's before the agent could."""
    check_requirements(job.spec, templates)
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata_of(job, _config_map_name(job)),
        "immutable": True,
        "data": {f"{role}.json": settings_text(settings_of(job, role, pod["spec"])) for role, pod in templates.items()},
        "binaryData": {ZIPAPP: zipapp_in_base64(runs_prepare_program(job.spec))},
    }


def claim_templates_of(job: TrainingJob) -> list[Json]:
    sizes = {own.gpu for own in job.spec.roles().values() if own.gpu and job.spec.trainer.device_class}
    return [
        {
            "apiVersion": DRA_VERSION,
            "kind": "ResourceClaimTemplate",
            "metadata": metadata_of(job, claim_template_name(job, gpus)),
            "spec": claim_template_spec(job.spec, gpus),
        }
        for gpus in sorted(sizes)
    ]


def _config_map_name(job: TrainingJob) -> str:
    return f"{job.stem}-{job.spec.revision}"


def metadata_of(job: TrainingJob, name: str) -> Json:
    owner = {"apiVersion": job.api_version, "kind": KIND, "name": job.metadata.name, "uid": job.metadata.uid}
    return {
        "name": name,
        "namespace": job.metadata.namespace,
        "labels": {labels.JOB: job.metadata.name, labels.JOB_UID: job.metadata.uid},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
