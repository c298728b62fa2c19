"""Why a pod has not started. Each message continues a sentence that names the pod."""

import re

from paddlecrew.api.model import Json
from paddlecrew.api.spec import KUEUE_LABEL
from paddlecrew.coordinator.scheduling.readiness import CHANGING_OWNERSHIP
from paddlecrew.coordinator.types import Group
from paddlecrew.manifests.containers import is_gpu
from paddlecrew.manifests.gang_schedulers import GANG_SCHEDULERS, KUEUE_GATE
from paddlecrew.manifests.labels import JOB_UID, MAIN
from paddlecrew.protocol.messages import Diagnosis

from .termination import NO_PYTHON, NO_PYTHON_MESSAGE

_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")
_PULL_FAULT = re.compile("Image|Registry|Signature")
# A busy kubelet says so while it starts to watch a ConfigMap, and gets over it at its next try.
_COLD_CACHE = re.compile(r"failed to sync \w+ cache")
# The scheduler's words for a node with too few devices under DRA. It does not say of which class.
NO_DEVICES = "cannot allocate all claims"
ONE_NODE_HINT = "use a ReadWriteMany claim, or one pod with several processes"


def pending_reason(pod: Json, conditions: dict[str, Json], group: Group | None) -> Diagnosis | None:
    scheduled, status = conditions.get("PodScheduled", {}), pod.get("status", {})
    # The condition outlasts the gates, until the scheduler has looked at the pod.
    if scheduled.get("reason") == "SchedulingGated" and not pod["spec"].get("schedulingGates"):
        scheduled = {}
    if "nodeName" not in pod["spec"] and (wait := _queue_wait(pod, group, scheduled.get("message", ""))):
        return wait
    if scheduled.get("status") == "False":
        return _scheduling_wait(pod, scheduled.get("message", ""))
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        reason, message = waiting.get("reason", ""), waiting.get("message", "")
        if _PULL_FAULT.search(reason):
            hint = "check its name, that it was pushed, and imagePullSecrets"
            return Diagnosis(
                "ImagePullFailed", f"cannot pull the image {container['image']}; {hint}: {message or reason}"
            )
        # CRI-O looks for the command when it creates a container, and containerd when it starts one.
        if container["name"] == MAIN and NO_PYTHON.search(message):
            return Diagnosis("NoPython", NO_PYTHON_MESSAGE)
        # The kubelet tries again, and may only have lost a race with another node.
        if "failed to create subPath directory" in message:
            why = "its node may not create it, as under root squash; make that folder, as `paddlecrew data put` does"
            return Diagnosis("SubPathMissing", f"waits for the folder that a subPath names, since {why}: {message}")
        if reason not in _ON_ITS_WAY:
            return Diagnosis(
                _missing(message) or "ContainerNotStarting", f"cannot start {container['name']}: {message or reason}"
            )
    return None


def _queue_wait(pod: Json, group: Group | None, answer: str) -> Diagnosis | None:
    if {"name": KUEUE_GATE} in pod["spec"].get("schedulingGates", []):
        hint = f"; see `kubectl describe workload {group.name}`" if group else ""
        return Diagnosis("Queued", f"waits in Kueue's queue {pod['metadata']['labels'].get(KUEUE_LABEL, '')}{hint}")
    if not group or group.gang not in GANG_SCHEDULERS:
        return None
    if not answer:
        return Diagnosis(
            "Queued", f"waits for the scheduler {pod['spec'].get('schedulerName')}, which has not answered"
        )
    wait = _scheduling_wait(pod, answer)
    return wait if wait.reason.startswith("Claim") else Diagnosis("Queued", f"waits for its gang: {wait.message}")


def _scheduling_wait(pod: Json, answer: str) -> Diagnosis:
    # The rest is about preemption, which helps nobody here.
    answer = re.split(r" (no new claims to deallocate, )?preemption:", answer)[0].rstrip(".")
    if "unbound" in answer or "persistentvolumeclaim" in answer:
        hint = "see `kubectl describe pvc`"
        return Diagnosis("ClaimUnbound", f"waits for a claim that has no volume: {answer}; {hint}")
    tied = JOB_UID in str(pod["spec"].get("affinity", {}).get("podAffinity"))
    if "ReadWriteOncePod" in answer or (tied and "pod affinity" in answer):
        return Diagnosis(
            "ClaimSingleNode", f"has no room on the one node that can mount its claim; {ONE_NODE_HINT}: {answer}"
        )
    if missing := re.search(r"device class (\S+) does not exist", answer):
        hint = "see `kubectl get deviceclasses`"
        return Diagnosis("DeviceClassMissing", f"waits for the DeviceClass {missing[1]}, which does not exist; {hint}")
    lacks_gpus = NO_DEVICES in answer or any(map(is_gpu, re.findall(r"Insufficient (\S+)", answer)))
    reason = "InsufficientGpus" if lacks_gpus else "Unschedulable"
    return Diagnosis(reason, f"the scheduler says: {answer}")


def pending_reason_from_event(event: Json) -> Diagnosis | None:
    """Kubernetes tells of these only in Events."""
    reason, message = event.get("reason"), event.get("message", "")
    if "Multi-Attach" in message:
        return Diagnosis(
            "ClaimSingleNode", f"cannot mount a claim that another node is using; {ONE_NODE_HINT}: {message}"
        )
    if reason == "VolumePermissionChangeInProgress":
        return Diagnosis(CHANGING_OWNERSHIP, "waits while its node gives every file of a volume to the pod's fsGroup")
    if reason in ("FailedMount", "FailedAttachVolume") and not _COLD_CACHE.search(message):
        return Diagnosis(_missing(message) or "MountFailed", f"cannot mount a volume: {message}")
    if reason == "FailedResourceClaimCreation":
        kind = "QuotaExceeded" if "exceeded quota" in message else "DeviceClaimFailed"
        return Diagnosis(kind, f"cannot claim its devices: {message}")
    if reason == "FailedPrepareDynamicResources":
        return Diagnosis("DeviceClaimFailed", f"does not get its devices from their driver: {message}")
    if reason == "FailedCreatePodSandBox":
        return Diagnosis("SandboxFailed", f"cannot be set up by its node: {message}")
    return None


def _missing(message: str) -> str | None:
    found = re.search(r'(?i)(secret|configmap) "[^"]+" not found|couldn\'t find key \S+ in (secret|configmap)', message)
    return (
        {"secret": "SecretMissing", "configmap": "ConfigMapMissing"}[(found[1] or found[2]).lower()] if found else None
    )
