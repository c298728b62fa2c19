"""The cluster as tests see it."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tests.cluster.addresses import MAX_NODES, reserve_subnet
from tests.cluster.controlplane import ControlPlane
from tests.cluster.faults import NodeFaults
from tests.cluster.https import Endpoint
from tests.cluster.node.pids import folder_name, live_pids
from tests.cluster.node.settings import Settings
from tests.cluster.programs import CHECKOUT, Daemons, die_with_parent, find_program
from tests.cluster.waiting import wait_until

RELEASE = "paddlecrew"
OPERATOR_NAMESPACE = "paddlecrew-system"


class CommandError(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.stderr}"


class Cluster(NodeFaults):
    """Starts empty on entry, and leaves no process on exit. Its logs stay in `folder/state`."""

    def __init__(self, folder: Path, nodes: int = 3) -> None:
        if not 0 <= nodes <= MAX_NODES:
            raise ValueError(f"a test cluster has 0 to {MAX_NODES} nodes, not {nodes}")
        self.folder = folder.resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self._state = self.folder / "state"
        self._node_count = nodes

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lock_folder())
            shutil.rmtree(self._state, ignore_errors=True)
            self._state.mkdir(0o700, exist_ok=True)
            subnet = stack.enter_context(reserve_subnet())
            self._daemons = stack.enter_context(contextlib.closing(Daemons(self._state)))
            self._plane = plane = ControlPlane(self._state, self.kubeconfig, subnet, self._node_count, self._daemons)
            self._settings = Settings(self._state, subnet, self._node_count, plane.port, plane.node_port)
            self.api = plane.api
            self._node = Endpoint(subnet.node(0), plane.node_port, plane.credentials.client_context())
            plane.start()
            if self.nodes:
                self._start_nodes()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def nodes(self) -> list[str]:
        return self._settings.node_names

    @property
    def env(self) -> dict[str, str]:
        """The environment for a program that should use this cluster."""
        own = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self._state / "cache")}
        return dict(os.environ) | own

    def check(self) -> None:
        """Raises, with the end of its log, if one of the cluster's own processes has died."""
        self._daemons.check()

    def kubectl(self, *args: str, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run("kubectl", args, input, check)

    def helm(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run("helm", args, None, check)

    def install_chart(self, *args: str) -> None:
        """Installs or upgrades the chart, with any further Helm arguments, and waits for the operator."""
        if not self.api.answers(f"/api/v1/namespaces/{OPERATOR_NAMESPACE}"):
            self.create_namespace(OPERATOR_NAMESPACE, restricted=True)
        chart = str(CHECKOUT / "charts/paddlecrew")
        try:
            self.helm("upgrade", "--install", RELEASE, chart, "-n", OPERATOR_NAMESPACE, "--wait", "--timeout=2m", *args)
        except CommandError as error:
            for look in (["get", "pods"], ["events"], ["logs", f"deployment/{RELEASE}", "--tail=40"]):
                error.stderr += self.kubectl("-n", OPERATOR_NAMESPACE, *look, check=False).stdout
            raise
        self.discover_crds()

    def discover_crds(self) -> None:
        """Left alone, the garbage collector takes up to 30 s to learn of a new kind of owner."""
        self._plane.restart_controllers()

    def create_namespace(self, name: str, restricted: bool = False) -> None:
        """Returns once pods can be created in it. `restricted` enforces that Pod Security level."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"} if restricted else {}
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self._plane.wait_for_namespace(name)

    def create_claim(
        self,
        namespace: str,
        name: str = "training-data",
        access_mode: str = "ReadWriteMany",
        folder: Path | None = None,
    ) -> Path:
        """Makes a bound claim, and returns the folder behind it."""
        volume = f"{namespace}-{name}-{uuid.uuid4().hex[:8]}"
        folder = (folder or self._state / "claims" / volume).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        shared, size = {"accessModes": [access_mode], "storageClassName": ""}, {"storage": "1Ti"}
        offer = {
            "capacity": size,
            "hostPath": {"path": str(folder)},
            "claimRef": {"namespace": namespace, "name": name},
        }
        request = {"resources": {"requests": size}, "volumeName": volume}
        claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        self.api.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume}, "spec": shared | offer})
        self.api.request("POST", claims, {"metadata": {"name": name}, "spec": shared | request})
        wait_until(lambda: self.api.request("GET", f"{claims}/{name}")["status"]["phase"] == "Bound", f"claim {name}")
        return folder

    def pids(self, namespace: str, pod: str | None = None, container: str | None = None) -> list[int]:
        """The host's pids of a pod's live processes, or a whole namespace's. It also sees those of deleted pods."""
        prefix = folder_name(namespace, pod, uid="") if pod else f"{namespace}_"
        return live_pids(self._settings, [prefix], container)

    @contextlib.contextmanager
    def api_server_down(self) -> Iterator[None]:
        """Kills the API server, and brings it back on the same port and data."""
        self._plane.stop_api_server()
        try:
            yield
        finally:
            self._plane.resume_api_server()

    def rate_limit_controllers(self) -> None:
        """Gives them the limits that they are shipped with, until they next restart."""
        self._plane.restart_controllers(rate_limited=True)

    def restart_api_server(self) -> None:
        with self.api_server_down():
            pass

    @contextlib.contextmanager
    def _lock_folder(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError(f"a cluster is already running in {self.folder}; stop it first") from None
            yield

    def _start_nodes(self) -> None:
        command = [sys.executable, "-m", "tests.cluster.node", *self._settings.arguments()]
        self._daemons.start("process-node", command, stop_with=signal.SIGTERM)

        def registered() -> bool:
            self.check()
            return self._usable_nodes() >= set(self.nodes)

        wait_until(registered, "the nodes to be Ready")

    def _run(
        self, program: str, args: tuple[str, ...], input: str | None, check: bool
    ) -> subprocess.CompletedProcess[str]:
        command = [find_program(program), *args]
        result = subprocess.run(
            command,
            input=input or "",
            env=self.env,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            preexec_fn=lambda: die_with_parent(signal.SIGKILL),
        )
        if check and result.returncode:
            raise CommandError(result.returncode, command, result.stdout, result.stderr)
        return result
