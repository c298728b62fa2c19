"""The command and environment that start each local agent."""

import os
import sys
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.spec import JobSpec
from paddlecrew.api.values import millicores
from paddlecrew.coordinator.types import Worker
from paddlecrew.manifests.agent import PYTHON_FLAGS, settings_of, settings_text
from paddlecrew.manifests.labels import MAIN
from paddlecrew.manifests.pods import ClusterDefaults, role_templates
from paddlecrew.protocol.roles import ROLES, Role
from paddlecrew.protocol.settings import PREPARED, Identity

from .environment import check_devices, container_variables, device_variables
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
            container_variables(job, self._pods[role]["containers"][0], folders, "", "")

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
        variables = container_variables(
            self._job, self._pods[worker.role]["containers"][0], self._folders, worker.name, address
        )
        return (
            variables
            | device_variables(before * spec.trainer.gpu + worker.index * own.gpu, own.gpu, spec.trainer.gpu_resource)
            | identity.variables()
            | ({PREPARED: "1"} if worker.only_installs else {})
        )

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
