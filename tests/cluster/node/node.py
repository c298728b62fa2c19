"""One node: its object in the API, its GPUs, and whether it runs and can be reached."""

import asyncio
import os
import uuid

import aiohttp

from tests.cluster.https import Json
from tests.cluster.node.api import Api
from tests.cluster.node.events import Recorder
from tests.cluster.node.faults import Faults, Refusal
from tests.cluster.node.formats import timestamp
from tests.cluster.node.settings import Settings

GPU = "nvidia.com/gpu"
CAPACITY = {"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "512", GPU: "8"}
HEALTHY = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
]


def gpus_wanted(container: Json) -> int:
    return int(container.get("resources", {}).get("limits", {}).get(GPU, 0))


class Node:
    def __init__(self, index: int, settings: Settings, faults: Faults, session: aiohttp.ClientSession) -> None:
        self.index, self.settings, self.faults = index, settings, faults
        self.name = settings.node_names[index]
        self.address = settings.subnet.node(index)
        self.boot_id = str(uuid.uuid4())
        # Its processes run; it reaches the API server; its traffic through Services passes.
        self.awake, self.connected, self.routed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.heal()
        self.api = Api(session, self.connected)
        self.events = Recorder(self.api, self.name, {"kind": "Node", "name": self.name, "uid": self.name})
        self._gpus: dict[str, list[str]] = {}  # By pod UID.

    def heal(self) -> None:
        for each in (self.awake, self.connected, self.routed):
            each.set()

    async def register(self) -> None:
        labels = {
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "arm64" if os.uname().machine == "aarch64" else "amd64",
        }
        status = self._health() | {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "addresses": [{"type": "InternalIP", "address": self.address}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.settings.node_port}},
        }
        node = {"metadata": {"name": self.name, "labels": labels}, "status": status}
        await self.api.request("POST", "/api/v1/nodes", node, ignore=(409,))

    async def report_health(self) -> None:
        await self.api.request("PATCH", f"/api/v1/nodes/{self.name}/status", {"status": self._health()}, ignore=(404,))

    def _health(self) -> Json:
        fresh = {"message": "", "lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}
        conditions = [{"type": kind, "status": status, "reason": reason} | fresh for kind, status, reason in HEALTHY]
        return {"conditions": conditions, "nodeInfo": {"bootID": self.boot_id}}

    def admit(self, uid: str, spec: Json) -> Refusal | dict[str, list[str]]:
        """Returns each container's GPUs, or why the pod cannot run here."""
        if refusal := self.faults.take_refusal(self.name):
            return refusal
        taken = {gpu for gpus in self._gpus.values() for gpu in gpus}
        free = [gpu for number in range(int(CAPACITY[GPU])) if (gpu := f"GPU-{self.name}-{number}") not in taken]
        given, lasting, wanted = {}, 0, 0
        for container in spec.get("initContainers", []) + spec["containers"]:
            end = lasting + gpus_wanted(container)
            given[container["name"]] = free[lasting:end]
            wanted = max(wanted, end)
            # An ordinary init container hands its devices on.
            if container in spec["containers"] or container.get("restartPolicy") == "Always":
                lasting = end
        if wanted > len(free):
            return Refusal(
                "UnexpectedAdmissionError",
                f"Allocate failed due to requested number of devices unavailable for {GPU}. "
                f"Requested: {wanted}, Available: {len(free)}, which is unexpected",
            )
        self._gpus[uid] = free[:wanted]
        return given

    def release(self, uid: str) -> None:
        self._gpus.pop(uid, None)
