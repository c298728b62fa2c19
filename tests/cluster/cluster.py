"""The test cluster: a real control plane, and a stand-in for the nodes."""

import contextlib
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.addresses import MAX_NODES, reserve_subnet
from tests.cluster.base import ClusterBase
from tests.cluster.controlplane import Network
from tests.cluster.faults import NodeFaults
from tests.cluster.https import Endpoint, Json
from tests.cluster.node.pids import folder_name, live_pids
from tests.cluster.node.settings import Settings

# Leases are renewed every second, so a busy machine may miss seven in a row before it loses a node.
NODE_GRACE_SECONDS = 8


@dataclass(frozen=True)
class HostProcess:
    pid: int

    def read(self, name: str) -> bytes:
        """A file of its folder in /proc."""
        return Path(f"/proc/{self.pid}/{name}").read_bytes()

    def kill(self, number: int) -> None:
        os.kill(self.pid, number)


class Cluster(NodeFaults, ClusterBase):
    # Where pods reach a server of the test's.
    host_address = "127.0.0.1"

    def __init__(self, folder: Path, nodes: int = 3, node_grace_seconds: int = NODE_GRACE_SECONDS) -> None:
        if not 0 <= nodes <= MAX_NODES:
            raise ValueError(f"a test cluster has 0 to {MAX_NODES} nodes, not {nodes}")
        super().__init__(folder, nodes)
        self._node_grace_seconds = node_grace_seconds

    def _start(self, stack: contextlib.ExitStack) -> None:
        subnet = stack.enter_context(reserve_subnet())
        api_server: dict[str, object] = {
            "bind_address": "127.0.0.1",
            "advertise_address": "127.0.0.1",
            "endpoint_reconciler_type": "none",  # It refuses loopback addresses.
            "service_cluster_ip_range": subnet.services,
            # Exec then reaches the node as a WebSocket, not as SPDY.
            "feature_gates": "TranslateStreamCloseWebsocketRequests=false",
        }
        controllers: dict[str, object] = {
            # The endpoint controllers would retry loopback pod addresses for ever.
            "controllers": "*,-endpoints-controller,-endpointslice-controller,-endpointslice-mirroring-controller",
            "node_monitor_grace_period": f"{self._node_grace_seconds}s",
        }
        self._start_control_plane(Network(list(map(subnet.node, range(len(self.nodes)))), api_server, controllers))
        plane = self._plane
        self._settings = Settings(self._state, subnet, len(self.nodes), plane.port, plane.node_port)
        self._node = Endpoint(subnet.node(0), plane.node_port, plane.credentials.client_context())
        if self.nodes:
            command = [sys.executable, "-m", "tests.cluster.node", *self._settings.arguments()]
            self._daemons.start("process-node", command, stop_with=signal.SIGTERM)
            self._wait_for_nodes(self.nodes)

    def volume_source(self, name: str, folder: Path | None = None) -> tuple[Path, Json]:
        folder = (folder or self._state / "claims" / name).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        return folder, {"hostPath": {"path": str(folder)}}

    def pids(self, namespace: str, pod: str | None = None, container: str | None = None) -> list[int]:
        """The host's pids of a pod's live processes, or a whole namespace's. It also sees those of deleted pods."""
        prefix = folder_name(namespace, pod, uid="") if pod else f"{namespace}_"
        return live_pids(self._settings, [prefix], container)

    def processes(self, namespace: str, pod: str | None = None) -> list[HostProcess]:
        """The same, as the real cluster gives them too."""
        return list(map(HostProcess, self.pids(namespace, pod)))
