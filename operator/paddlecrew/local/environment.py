"""A local agent's environment: the caller's, with what the kubelet would add for the pod."""

import os
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import JobSpec
from paddlecrew.protocol.roles import ROLES
from paddlecrew.protocol.settings import variable_for

from .volumes import Folders


def container_variables(
    job: TrainingJob, container: Json, folders: Folders, pod_name: str, address: str
) -> dict[str, str]:
    fields = {
        "metadata.name": pod_name,
        "metadata.namespace": job.metadata.namespace,
        "spec.nodeName": os.uname().nodename,
        "status.podIP": address,
        "status.hostIP": "127.0.0.1",
    }
    given = {"DATA_DIR": str(folders.data), "OUTPUT_DIR": str(folders.output)}
    variables = dict(given)
    for entry in container["env"]:
        name, source = entry["name"], entry.get("valueFrom")
        if name in given or name.startswith(variable_for("")):
            continue
        if not source:
            variables[name] = expand(folders.translate(str(entry.get("value", ""))), variables)
        elif (value := fields.get(source.get("fieldRef", {}).get("fieldPath"), os.environ.get(name))) is not None:
            variables[name] = value
        elif not any(reference.get("optional") for reference in source.values()):
            raise SpecError(f"spec.env: {name} comes from the cluster; to run the job here, export {name} first")
    # Left over in a shell, these two would override PADDLE_MASTER.
    inherited = {name: value for name, value in os.environ.items() if name not in ("MASTER_ADDR", "MASTER_PORT")}
    return inherited | {"PATH": _search_path()} | variables


def _search_path() -> str:
    """If this installation has Paddle, it stands in for the trainer image, whether or not it is activated."""
    ours, theirs = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    return os.pathsep.join((ours, theirs) if find_spec("paddle") else (theirs, ours))


def _device_names(resource: str) -> tuple[str, str]:
    """The variable that lists the visible devices, and the pattern of their files in /dev."""
    if resource.startswith("huawei.com/"):
        return "ASCEND_RT_VISIBLE_DEVICES", "davinci[0-9]*"
    return "CUDA_VISIBLE_DEVICES", "nvidia[0-9]*"


def check_devices(spec: JobSpec) -> bool:
    """Whether the job gets the devices that it asks for. With none it can run on CPU.

    With too few, some ranks would use a device and others the CPU, and they would wait for each other for ever.
    """
    name, pattern = _device_names(spec.trainer.gpu_resource)
    visible = os.environ.get(name)
    present = len(list(Path("/dev").glob(pattern) if visible is None else filter(None, visible.split(","))))
    phases = {traits.phase for traits in ROLES.values()}
    wanted = max(sum(pods * spec.roles()[role].gpu for role, pods in spec.pods_in(phase).items()) for phase in phases)
    if 0 < present < wanted and visible != "-1":
        raise SpecError(
            f"spec.trainer.gpu: the job needs {wanted} devices in all, but this machine shows {present};"
            f" lower gpu or replicas, or set {name}= to run on CPU"
        )
    return present >= wanted and not (wanted and visible == "-1")


def device_variables(first: int, count: int, resource: str) -> dict[str, str]:
    """Gives a pod its own slice of this machine's GPUs, numbered from 0 as a device plugin would."""
    name, _ = _device_names(resource)
    visible = os.environ.get(name)
    if visible is not None:
        return {name: ",".join(visible.split(",")[first : first + count])}
    # Paddle's launcher takes an empty list for one GPU, so it is set only where there is one to hide.
    if count or Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists():
        return {name: ",".join(map(str, range(first, first + count)))}
    return {}
