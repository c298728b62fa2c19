"""The node's side of the faults in `tests.cluster.faults`, which says what each one does."""

import asyncio
import contextlib
import os
import signal
import uuid
from collections import defaultdict

from tests.cluster.node.faults import Faults, Image, Refusal
from tests.cluster.node.formats import quantity
from tests.cluster.node.machine import Machine
from tests.cluster.node.pids import live_pids
from tests.cluster.node.pod import Pod
from tests.cluster.node.status import Failure
from tests.knocks import drop_knocks


class Control:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._faults = machine, machine.faults
        self._silenced: dict[str, contextlib.ExitStack] = defaultdict(contextlib.ExitStack)

    async def set_image(self, image: str, pullable: bool, python: bool) -> None:
        self._faults.images[image] = Image(pullable, python)

    async def set_claim_problem(self, namespace: str, name: str, problem: str) -> None:
        self._faults.broken_claims[namespace, name] = problem

    async def mount_read_only(self, node: str) -> None:
        self._faults.read_only_nodes.add(self._machine.nodes[node].name)

    async def refuse_pods(self, count: int, node: str | None, reason: str, message: str) -> None:
        self._faults.refusals += [Refusal(reason, message, node and self._machine.nodes[node].name)] * count

    async def delay_status(self, seconds: float) -> None:
        self._faults.status_delay = seconds

    async def oom_kill(self, namespace: str, pod: str, container: str | None, reason: str) -> None:
        containers = self._active(namespace, pod).containers
        victim = next((c for c in containers if (c.name == container if container else not c.init)), None)
        if not victim or not victim.process:
            raise LookupError(f"{container or 'the first container'} of pod {pod} is not running")
        victim.kill(reason, 137)

    async def evict(self, namespace: str, pod: str, resource: str) -> None:
        victim = self._active(namespace, pod)
        victim.context.node.events.warn("EvictionThresholdMet", f"Attempting to reclaim {resource}")
        message = f"The node was low on resource: {resource}. Threshold quantity: 100Mi, available: 51200Ki. "
        if resource == "memory":
            name = victim.containers[-1].name
            message += f"Container {name} was using 2Gi, request is 0, has larger consumption of memory. "
        self._faults.put_under_pressure(
            victim.context.node.name, "MemoryPressure" if resource == "memory" else "DiskPressure"
        )
        victim.evict(Failure("Evicted", message, disruption=True))

    async def exceed_storage_limit(self, namespace: str, pod: str) -> None:
        victim = self._active(namespace, pod)
        limits = [c.spec.get("resources", {}).get("limits", {}).get("ephemeral-storage") for c in victim.containers]
        limit = max(filter(None, limits), key=quantity, default="1Gi")
        message = f"Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
        victim.evict(Failure("Evicted", message))

    async def cut_off_from_api_server(self, node: str) -> None:
        self._machine.nodes[node].connected.clear()

    async def cut_off_node(self, node: str) -> None:
        self._machine.nodes[node].connected.clear()
        self._machine.nodes[node].routed.clear()

    async def freeze_node(self, node: str) -> None:
        await self.cut_off_node(node)
        self._machine.nodes[node].awake.clear()
        await self._settle(node)
        stopped: set[int] = set()
        while running := set(self._pids(node)) - stopped:  # One may have forked meanwhile.
            _signal(running, signal.SIGSTOP)
            stopped |= running
        # This kernel would go on answering for the node.
        for pod in self._pods(node):
            drop_knocks(pod.context.address, self._silenced[node])

    async def thaw_node(self, node: str) -> None:
        if not self._machine.nodes[node].awake.is_set():
            _signal(set(self._pids(node)), signal.SIGCONT)
        self._silenced[node].close()
        self._machine.nodes[node].heal()

    async def reboot_node(self, node: str) -> None:
        await self.freeze_node(node)
        for pod in self._pods(node):
            for container in pod.containers:
                container.kill("Unknown", 255)
        while any(container.process for pod in self._pods(node) for container in pod.containers):
            await asyncio.sleep(0.01)
        for pod in self._pods(node):
            pod.context.volumes.lose_memory()
        rebooted = self._machine.nodes[node]
        rebooted.boot_id = str(uuid.uuid4())
        await self.thaw_node(node)
        rebooted.events.warn("Rebooted", f"Node {node} has been rebooted, boot id: {rebooted.boot_id}")
        await rebooted.report_health()

    async def clear_faults(self) -> None:
        vars(self._faults).update(vars(Faults()))
        for node in self._machine.nodes:
            await self.thaw_node(node)

    def _active(self, namespace: str, name: str) -> Pod:
        pod = self._machine.find_pod(namespace, name)
        if pod.status.finished:
            raise LookupError(f"pod {name} has finished")
        return pod

    def _pods(self, node: str) -> list[Pod]:
        return [pod for pod in self._machine.pods.values() if pod.context.node.name == node]

    def _pids(self, node: str) -> list[int]:
        return live_pids(self._machine.settings, [pod.context.folder.name for pod in self._pods(node)])

    async def _settle(self, node: str) -> None:
        """A sandbox that is still being built has no process to signal yet."""
        for pod in self._pods(node):
            for container in pod.containers:
                await container.settled.wait()


def _signal(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
