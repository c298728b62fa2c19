"""What a template may not do to a pod."""

from paddlecrew.api.core import SET_FOR_EACH_RANK
from paddlecrew.api.model import Json, SpecError

from .labels import MAIN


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
