"""What every container of a pod gets once the templates are merged, unless it says otherwise."""

import re

from paddlecrew.api.model import Json

from .labels import MAIN
from .merge import merge


def is_gpu(resource: str) -> bool:
    """As opposed to other devices, such as rdma/hca."""
    return bool(re.search(r"(?i)nvidia\.com/mig|gpu|npu|xpu|ascend", resource))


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
    resources = container["resources"]
    asked = [name for name, amount in (resources["requests"] | resources["limits"]).items() if amount not in (0, "0")]
    if not resources.get("claims") and not any(map(is_gpu, asked)):
        # CUDA images set this to all, and would see every GPU of the node.
        defaults["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    return merge(defaults, container, path)
