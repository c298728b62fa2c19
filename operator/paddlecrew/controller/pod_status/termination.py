"""Why a pod ended, and whether that was the job's fault."""

import re

from paddlecrew.api.model import Json
from paddlecrew.coordinator.types import Termination

_DISRUPTIONS = {
    "PreemptionByScheduler": ("Preempted", "was preempted"),
    "EvictionByEvictionAPI": ("Evicted", "was evicted, as for a drain"),
    "TerminationByKubelet": ("Evicted", "was ended by its node"),
    "DeletionByTaintManager": ("NodeLost", "was deleted because its node is lost or tainted"),
    "DeletionByPodGC": ("NodeLost", "was lost with its node"),
}
# The kubelet's three messages for a pod, a container and an emptyDir that outgrew their own limits.
_OWN_STORAGE = re.compile(
    r"exceeds the total limit|exceeded its local ephemeral storage limit|Usage of EmptyDir volume"
)
NO_PYTHON = re.compile(r'"python3": executable file not found|`python3` not found|paddlecrew needs Python')
NO_PYTHON_MESSAGE = (
    "cannot start, because its image has no python3 of 3.8 or later on PATH; "
    "add one to the image, or check a PATH in env, where $(PATH) does not expand"
)
_KILLED = 137
_VANISHED = ("ContainerStatusUnknown", "Unknown")
_REBOOTED = Termination("NodeLost", "was lost when its node restarted", disruption=True)


def termination_of(pod: Json, conditions: dict[str, Json], terminated: Json | None) -> Termination | None:
    status, deleting = pod.get("status", {}), "deletionTimestamp" in pod["metadata"]
    reason, message, failed = status.get("reason"), status.get("message", ""), status.get("phase") == "Failed"
    if not (deleting or failed or terminated):
        return None
    # It would do so again, so it must not be free.
    if reason == "Evicted" and _OWN_STORAGE.search(message):
        return Termination(
            "StorageLimit", f"was evicted: {message.strip(' .')}; write to the volume, or raise the limit"
        )
    if (by_kueue := conditions.get("TerminationTarget", {})).get("status") == "True":
        why = by_kueue.get("message", "")
        name = "Deactivated" if why.startswith("The workload is deactivated") else "Preempted"
        return Termination(name, f"was stopped by Kueue: {why}", disruption=True)
    target = conditions.get("DisruptionTarget", {})
    if target.get("status") == "True":
        name, what = _DISRUPTIONS.get(target.get("reason", ""), ("Evicted", "was evicted"))
        # The kubelet gives this reason only under pressure. For a shutdown it is Terminated.
        planned = name == "Evicted" and reason != "Evicted"
        return Termination(name, f"{what}: {message}" if message else what, disruption=True, planned=planned)
    if reason == "DeadlineExceeded":
        return Termination("PodDeadlineExceeded", "ran past the activeDeadlineSeconds of its pod template")
    if failed and reason:
        refused = not terminated or terminated.get("reason") == "ContainerStatusUnknown"
        if refused and reason != "Evicted":
            return Termination("PodRejected", f"was refused by its node ({reason}): {message}", disruption=True)
        return Termination("Evicted", f"was evicted ({reason}): {message}", disruption=True)
    if deleting and (not terminated or terminated.get("reason") != "OOMKilled"):
        return None
    return _container_termination(terminated) if terminated else _init_termination(pod)


def _container_termination(terminated: Json) -> Termination:
    code, reason, text = terminated.get("exitCode"), terminated.get("reason"), terminated.get("message", "")
    if reason in _VANISHED:
        return _REBOOTED
    if NO_PYTHON.search(text):
        return Termination("NoPython", NO_PYTHON_MESSAGE, disruption=True, log_tail=text)
    if reason in ("StartError", "ContainerCannotRun"):
        return Termination(
            "DeviceError" if "nvidia-container" in text else "StartError",
            f"could not be started: {text}",
            exit_code=code,
        )
    # With cgroup v2 the kernel kills the whole container, and the runtime may call that just Error.
    if reason == "OOMKilled" or code == _KILLED:
        what = f"{'ran' if reason == 'OOMKilled' else 'was killed, most likely for running'} out of memory"
        return Termination(
            "OutOfMemory", f"{what}; raise memory, or lower the batch size", exit_code=code, log_tail=text
        )
    return Termination("AgentExited", f"lost its agent (exit code {code})", exit_code=code, log_tail=text)


def _init_termination(pod: Json) -> Termination:
    # The kubelet kills these once the pod has failed.
    sidecars = {each["name"] for each in pod["spec"].get("initContainers", []) if each.get("restartPolicy") == "Always"}
    for container in pod["status"].get("initContainerStatuses", []):
        terminated = (container.get("lastState", {}) | container.get("state", {})).get("terminated", {})
        if container["name"] not in sidecars and (code := terminated.get("exitCode")):
            if terminated.get("reason") in _VANISHED:
                return _REBOOTED
            what = f"could not start, because its init container {container['name']} failed (exit code {code})"
            return Termination("InitContainerFailed", what, exit_code=code, log_tail=terminated.get("message", ""))
    return Termination("PodFailed", "failed before its agent started")
