"""The command that starts each local agent, and its environment: the caller's, with what the kubelet would add."""

import os
import sys
import sysconfig
from dataclasses import replace
from importlib.util import find_spec
from ipaddress import IPv4Address
from pathlib import Path

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.api.spec import JobSpec
from paddlecrew.api.values import millicores
from paddlecrew.coordinator.types import Worker
from paddlecrew.manifests.agent import PYTHON_FLAGS, settings_of, settings_text
from paddlecrew.manifests.labels import MAIN
from paddlecrew.manifests.pods import ClusterDefaults, role_templates
from paddlecrew.protocol.roles import ROLES, Role
from paddlecrew.protocol.settings import PREPARED, Identity, variable_for

from .volumes import Folders

# Paddle's launcher counts pods by their addresses, and takes any that has 127.0.0.1 for the master.
_FIRST_ADDRESS = IPv4Address("127.0.1.1")
# From the installed files, which have their bytecode. A pod's zipapp is compiled at each start.
_AGENT = f"""import sys
sys.path.append({str(Path(__file__).parents[2])!a})
sys.modules["ssl"] = None
from paddlecrew.agent.main import main
main()"""


class AgentPlans:
    """Raises SpecError, before anything has started, for a job that cannot run here."""

    def __init__(self, job: TrainingJob, folders: Folders, scratch: Path) -> None:
        self._job, self._folders, self._scratch = job, folders, scratch
        self._pods = {role: pod["spec"] for role, pod in role_templates(job, ClusterDefaults()).items()}
        self.notes = [] if check_devices(job.spec) else ["This machine shows no GPU, so the ranks run without."]
        if passed_over := ", ".join(_passed_over(job.spec)):
            self.notes.append(f"Of the templates, these are neither checked nor applied here: {passed_over}")
        for role in self._pods:
            settings = settings_of(job, role, self._pods[role])
            settings = replace(
                settings,
                command=list(map(folders.translate, settings.command)),
                python=folders.translate(settings.python),
                watch_stdin=True,
                shared_memory=None,
                claims_devices=False,
                loses_output=False,
            )
            (scratch / f"{role}.json").write_text(settings_text(settings), encoding="utf-8")
            self._container_variables(role, "", "")

    def grace_seconds(self, role: Role) -> float:
        return float(self._pods[role]["terminationGracePeriodSeconds"])

    def command(self, role: Role) -> list[str]:
        return [sys.executable, *PYTHON_FLAGS, "-c", _AGENT, str(self._scratch / f"{role}.json")]

    def environment(self, worker: Worker, url: str, token: str) -> dict[str, str]:
        spec, own = self._job.spec, self._job.spec.roles()[worker.role]
        # Pservers come after the trainers, for addresses as for GPUs.
        before = spec.trainer.replicas if ROLES[worker.role].serves else 0
        address = str(_FIRST_ADDRESS + before + worker.index)
        scratch = self._scratch / worker.name
        scratch.mkdir(exist_ok=True)
        (scratch / "token").write_text(token)
        memory = str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (2 * spec.trainer.replicas))
        identity = Identity(
            url, str(scratch / "token"), str(scratch), address, str(worker.index), self._share(worker), memory
        )
        return (
            self._container_variables(worker.role, worker.name, address)
            | device_variables(before * spec.trainer.gpu + worker.index * own.gpu, own.gpu, spec.trainer.gpu_resource)
            | identity.variables()
            | ({PREPARED: "1"} if worker.only_installs else {})
        )

    def _container_variables(self, role: Role, pod_name: str, address: str) -> dict[str, str]:
        fields = {
            "metadata.name": pod_name,
            "metadata.namespace": self._job.metadata.namespace,
            "spec.nodeName": os.uname().nodename,
            "status.podIP": address,
            "status.hostIP": "127.0.0.1",
        }
        given = {"DATA_DIR": str(self._folders.data), "OUTPUT_DIR": str(self._folders.output)}
        variables = dict(given)
        for entry in self._pods[role]["containers"][0]["env"]:
            name, source = entry["name"], entry.get("valueFrom")
            if name in given or name.startswith(variable_for("")):
                continue
            if not source:
                variables[name] = expand(self._folders.translate(str(entry.get("value", ""))), variables)
            elif (value := fields.get(source.get("fieldRef", {}).get("fieldPath"), os.environ.get(name))) is not None:
                variables[name] = value
            elif not any(reference.get("optional") for reference in source.values()):
                raise SpecError(f"spec.env: {name} comes from the cluster; to run the job here, export {name} first")
        # Left over in a shell, these two would override PADDLE_MASTER.
        inherited = {name: value for name, value in os.environ.items() if name not in ("MASTER_ADDR", "MASTER_PORT")}
        return inherited | {"PATH": _search_path()} | variables

    def _share(self, worker: Worker) -> str:
        """The pod's request, but no more than its share of this machine: more threads than cores are slower."""
        pods = 1 if ROLES[worker.role].is_step else self._job.spec.trainer.replicas
        share = len(os.sched_getaffinity(0)) * 1000 // pods
        return str(min(millicores(self._job.spec.roles()[worker.role].cpu or 0), share))


def _passed_over(spec: JobSpec) -> list[str]:
    """Only a cluster knows which fields its pods may have, so a misspelt one is named and not refused."""
    names: set[str] = set()
    for template in (spec.template, *(role.template for role in spec.roles().values())):
        pod = (template and template.spec) or {}
        names |= pod.keys() - {"containers", "terminationGracePeriodSeconds"}
        for container in pod.get("containers") or []:
            own = {f"{MAIN}.{field}" for field in container.keys() - {"name", "env"}}
            names |= own if container["name"] == MAIN else {f"the container {container['name']}"}
    return sorted(names)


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
