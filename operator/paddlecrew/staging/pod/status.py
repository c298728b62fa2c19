"""Reads a helper pod."""

from paddlecrew.kube.api import Json

from .manifest import CONTAINER

_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), {})


def _state(pod: Json, kind: str) -> Json:
    """Of our own container: a webhook may add others, which start late or never end."""
    ours: Json = next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == CONTAINER), {})
    return dict(ours.get("state", {}).get(kind, {}))


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod: Json) -> bool:
    # On a lost node, containers still seem to run, and only the pod's Ready condition is taken back.
    lost = _condition(pod, "ContainersReady").get("status") == "True" and _condition(pod, "Ready")["status"] != "True"
    return bool(_state(pod, "running")) and not is_terminating(pod) and not lost


def is_writable(pod: Json) -> bool:
    return not any(each.get("persistentVolumeClaim", {}).get("readOnly") for each in pod["spec"]["volumes"])


def failure(pod: Json) -> str | None:
    """Why it will never serve."""
    waiting, ended = _state(pod, "waiting"), _state(pod, "terminated")
    if waiting.get("reason") in _HOPELESS:
        return _words(waiting)
    return _words(ended or pod["status"]) if ended or pod["status"]["phase"] in ("Succeeded", "Failed") else None


def unschedulable(pod: Json) -> str:
    return str(_condition(pod, "PodScheduled").get("message", ""))


def _words(state: Json) -> str:
    return ": ".join(filter(None, [state.get("reason"), state.get("message", "").strip()])) or "it has ended"
