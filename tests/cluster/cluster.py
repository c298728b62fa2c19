"""The cluster as tests see it."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import Self

from tests.cluster.addresses import reserve_subnet
from tests.cluster.controlplane import ControlPlane
from tests.cluster.programs import Daemons, find_program


class Cluster:
    def __init__(self, folder: Path, nodes: int = 3) -> None:
        self.folder = folder.resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self.nodes = [f"node-{index}" for index in range(nodes)]

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            state = self.folder / "state"
            shutil.rmtree(state, ignore_errors=True)
            state.mkdir(0o700, parents=True)
            subnet = stack.enter_context(reserve_subnet())
            daemons = stack.enter_context(contextlib.closing(Daemons(state)))
            ControlPlane(state, self.kubeconfig, subnet, len(self.nodes), daemons).start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def kubectl(self, *args: str, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "state/cache")}
        command = [find_program("kubectl"), *args]
        return subprocess.run(command, input=input or "", env=env, capture_output=True, text=True, check=check)
