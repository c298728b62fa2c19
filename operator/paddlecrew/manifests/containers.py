"""The defaults that every container of a pod gets, and what a template may not change in them."""

import re
from collections.abc import Iterator

from paddlecrew.api.core_v1 import SET_FOR_EACH_RANK
from paddlecrew.api.model import Json, SpecError

from .labels import MAIN
from .strategic_merge import merge


def is_gpu(resource: str) -> bool:
    """As opposed to other devices, such as rdma/hca."""
    return bool(re.search(r"(?i)nvidia\.com/mig|gpu|npu|xpu|ascend", resource))


def may_have_gpus(container: Json) -> bool:
    """Only the claim, which is another object, says what kind of device a resource claim is for."""
    resources = container.get("resources", {})
    amounts = resources.get("requests", {}) | resources.get("limits", {})
    return bool(resources.get("claims")) or any(is_gpu(name) for name in amounts if amounts[name] not in (0, "0"))


def declared_ports(pod: Json) -> Iterator[tuple[str, int]]:
    """What is no port is left for the API server to refuse, in the pod, where its words name the field."""
    for container in (*pod["initContainers"], *pod["containers"]):
        for port in container["ports"] if isinstance(container.get("ports"), list) else ():
            protocol, number = port.get("protocol") or "TCP", port.get("containerPort")
            if protocol in ("TCP", "UDP", "SCTP") and type(number) is int and 0 < number < 2**16:
                yield protocol, number


def settle_containers(spec: Json) -> Json:
    # A native sidecar is stopped when main ends. A plain one would keep the pod, and its GPUs, for ever.
    sidecars = [each | {"restartPolicy": "Always"} for each in spec["containers"] if each["name"] != MAIN]
    groups = {
        "initContainers": [*spec.get("initContainers", []), *sidecars],
        "containers": [each for each in spec["containers"] if each["name"] == MAIN],
    }
    return spec | {name: [_settle(each, spec) for each in group] for name, group in groups.items()}


def _settle(container: Json, pod: Json) -> Json:
    defaults: Json = {"securityContext": {}, "resources": {"requests": {}, "limits": {}}, "env": []}
    # Merging first turns a field of the wrong shape into an error that names it.
    path = f"container {container['name']}"
    container = merge(defaults, container, path)
    security = pod.get("securityContext", {}) | container["securityContext"]
    # The restricted Pod Security level. Who asks for root or for privileges gets an ordinary container.
    if security.get("runAsUser") != 0 and security.get("runAsNonRoot") is not False and not security.get("privileged"):
        defaults["securityContext"] = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
    if not may_have_gpus(container):
        # CUDA images set this to all, and would see every GPU of the node.
        defaults["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    return merge(defaults, container, path)


def check_layer(spec: Json, ours: Json, gpu_resource: str, path: str) -> None:
    """`spec` is the pod's after the layer at `path` has been merged, and `ours` the container main before any."""
    main: Json = next((each for each in spec.get("containers", []) if each["name"] == MAIN), {})
    if main.get("command") != ours["command"] or main.get("args"):
        raise SpecError(f"{path}.spec.containers: main runs paddlecrew's agent; put the command in spec.command")
    if spec.get("restartPolicy") != "Never":
        raise SpecError(f"{path}.spec.restartPolicy: must be Never; spec.recovery says when ranks restart")
    if not isinstance(spec.get("terminationGracePeriodSeconds"), int):
        raise SpecError(f"{path}.spec.terminationGracePeriodSeconds: must be a whole number")
    for container in spec["containers"]:
        if container is not main and not container.get("image"):
            hint = "the container of the ranks is named main, and any other is a sidecar"
            raise SpecError(f"{path}.spec.containers: {container['name']} has no image; {hint}")
    if main.get("resources", {}).get("limits", {}).get(gpu_resource) != ours["resources"]["limits"].get(gpu_resource):
        raise SpecError(
            f"{path}.spec.containers: ask for {gpu_resource} with the role's gpu, so that ranks get devices"
        )
    for entry in main.get("env", []):
        if entry["name"] in SET_FOR_EACH_RANK and entry not in ours["env"]:
            raise SpecError(f"{path}.spec.containers: {entry['name']} is set by paddlecrew; choose another name")
        if "\0" in str(entry.get("value")):
            raise SpecError(f"{path}.env: {entry['name']} holds a NUL character, which no process can be given")
