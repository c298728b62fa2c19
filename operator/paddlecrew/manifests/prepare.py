"""The prepare pod of a job that has requirements."""

from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import JobSpec
from paddlecrew.protocol.roles import Role

from .labels import MAIN

# What decides the image, the kind of node, the user and the way to an index. Devices and sidecars are for training.
_OF_POD = (
    "imagePullSecrets",
    "nodeSelector",
    "tolerations",
    "securityContext",
    "serviceAccountName",
    "volumes",
    "hostAliases",
    "dnsConfig",
)
_OF_MAIN = ("name", "image", "imagePullPolicy", "env", "envFrom", "volumeMounts", "securityContext")


def like_trainers(spec: JobSpec) -> Json | None:
    """The part of the trainers' template that a pod needs which only installs for them."""
    pod = spec.trainer.template and spec.trainer.template.spec
    if not pod:
        return None
    containers = pod.get("containers")
    mains = [each for each in containers if _is_main(each)] if isinstance(containers, list) else []
    own = [{name: main[name] for name in _OF_MAIN if name in main} for main in mains]
    return {"spec": {name: pod[name] for name in _OF_POD if name in pod} | {"containers": own}}


def _is_main(container: object) -> bool:
    return isinstance(container, dict) and container.get("name") == MAIN


def check_requirements(spec: JobSpec, templates: dict[Role, Json]) -> None:
    if not spec.installs:
        return
    field = "spec.requirements" if spec.requirements else "spec.pip"
    if not spec.volume:
        raise SpecError(f"{field}: the packages are kept on the volume, and the job has none; add `volume: {{}}`")
    prepare, trainer = (templates[role]["spec"]["containers"][0]["image"] for role in ("prepare", "trainer"))
    if prepare != trainer:
        raise SpecError(f"{field}: the prepare pod installs for the trainers, so it needs their image, not {prepare}")
