"""Lifts out of the roles' pod templates what a TrainingJob has a field for."""

import copy
import re
from collections.abc import Callable
from functools import partial

from paddlecrew.api.launchers import runs_launcher
from paddlecrew.api.model import Json
from paddlecrew.api.spec import Trainer

from .fields import Source, given
from .replicas import Replicas, main_of
from .volumes import lift_volumes, rename_reserved, writable_claims

# Resources that count whole devices. Shares of one, such as aliyun.com/gpu-mem, stay in the template.
_DEVICES = re.compile(r"[^/]+/(gpu|xpu|npu|Ascend\w+)")
_USUAL_DEVICE = Trainer.model_fields["gpu_resource"].default
_USER = (
    "on a cluster, the pods run as the chart's user, 1000 by default, and not as the image's;"
    " if the program needs root, give the template securityContext: {runAsUser: 0}"
)


def devices_of(role: Replicas) -> tuple[str, int]:
    resources = role.main.get("resources", {})
    amounts = resources.get("requests", {}) | resources.get("limits", {})
    for name in sorted(amounts, key=lambda name: name != _USUAL_DEVICE):
        if _DEVICES.fullmatch(name) and re.fullmatch("[0-9]{1,9}", str(amounts[name])):
            return name, int(amounts[name])
    return _USUAL_DEVICE, 0


def lift_pods(source: Source, framework: str, roles: dict[str, Replicas]) -> Json:
    """`roles` has the trainer and maybe the pserver. What they do not agree on stays in their own templates."""
    if not all(role.names_user() for role in roles.values()):
        source.spec.note(_USER)
    words = {name: role.words for name, role in roles.items()}
    trainer = roles["trainer"]
    if not trainer.given_command and (pserver := roles.get("pserver")) and pserver.given_command:
        pserver.fields.refuse("needs its command in the file, since the one that you give would replace the trainers'")
    spec = given(command=trainer.main["command"], args=trainer.main.get("args"))
    resource, _ = max(map(devices_of, roles.values()), key=lambda each: each[1] > 0)
    for name, role in roles.items():
        spec[name] = {"replicas": role.count} | _lift_resources(role, resource)
        del role.main["command"]
        role.main.pop("args", None)
        rename_reserved(role.pod)
    if resource != _USUAL_DEVICE:
        spec["trainer"]["gpuResource"] = resource
    if spec["trainer"].get("gpu", 0) > 1 and not runs_launcher(framework, words["trainer"]):
        # Their controllers run the command once in each pod, where paddlecrew would once for each GPU.
        spec["trainer"]["processes"] = 1
    if words.get("pserver", words["trainer"]) != words["trainer"]:
        spec["pserver"]["command"] = words["pserver"]

    pods = list(roles.values())
    spec |= _shared(pods, lambda pod: given(imagePullSecrets=pod.pop("imagePullSecrets", None)))
    for name in ("image", "env", "envFrom"):
        spec |= _shared(pods, partial(_lift_from_main, name))
    spec |= _shared(pods, lift_volumes)
    if "volume" not in spec and len(writable_claims(trainer.pod)) > 1:
        trainer.fields.note("has several writable claims, so none becomes spec.volume, where logs and results are kept")
    templates = {name: _template(role) for name, role in roles.items()}
    if templates["trainer"] == templates.get("pserver"):
        return spec | given(template=templates["trainer"])
    return spec | {name: spec[name] | given(template=template) for name, template in templates.items()}


def _shared(roles: list[Replicas], lift: Callable[[Json], Json]) -> Json:
    """A field of the job holds for every role, so `lift` takes effect only if it gives the same for each."""
    pods = [copy.deepcopy(role.pod) for role in roles]
    first, *others = map(lift, pods)
    if any(each != first for each in others):
        return {}
    for role, pod in zip(roles, pods, strict=True):
        role.pod = pod
    return first


def _lift_from_main(name: str, pod: Json) -> Json:
    return given(**{name: main_of(pod).pop(name, None)})


def _lift_resources(role: Replicas, resource: str) -> Json:
    """Our fields are both request and limit, so a pod that may use more than it requests keeps its own words."""
    resources = role.main.get("resources", {})
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    lifted = {}
    own, count = devices_of(role)
    if own == resource:
        requests.pop(own, None)
        limits.pop(own, None)
        lifted = given(gpu=count or None)
    for name in ("cpu", "memory"):
        if name in limits and str(requests.get(name, limits[name])) == str(limits[name]):
            requests.pop(name, None)
            lifted[name] = limits.pop(name)
    role.main["resources"] = given(**resources)
    return lifted


def _template(role: Replicas) -> Json:
    containers = [given(**each) for each in role.pod["containers"]]
    pod = role.pod | {"containers": [each for each in containers if len(each) > 1]}
    return given(metadata=role.metadata, spec=given(**pod))
