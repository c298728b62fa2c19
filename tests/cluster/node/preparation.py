"""From a container's spec to a sandbox, waiting for whatever is missing."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from tests.cluster.https import Json
from tests.cluster.node import rootfs
from tests.cluster.node.environment import ConfigError, expand, variables
from tests.cluster.node.faults import Image
from tests.cluster.node.pod_context import PodContext
from tests.cluster.node.sandbox import Sandbox
from tests.cluster.node.volumes import Mount

IMAGE_USER = 1000
RETRY_SECONDS = 0.5
PULL_BACK_OFF_TRIES = 20


class Preparation:
    def __init__(self, pod: PodContext, name: str, field: str, show_waiting: Callable[[str, str], None]) -> None:
        self._pod, self._name, self._field, self._show_waiting = pod, name, field, show_waiting

    async def sandbox(self, message_file: Path) -> Sandbox:
        while True:
            image = await self._pull()
            spec = self._pod.container(self._name)
            try:
                if spec.get("command") or spec.get("args"):
                    return await self._configure(spec, image, message_file)
                reason, problem = "CreateContainerError", "failed to generate spec: no command specified"
            except ConfigError as error:
                reason, problem = "CreateContainerConfigError", str(error)
            self._show_waiting(reason, problem)
            self._pod.events.warn("Failed", f"Error: {problem}", self._field)
            await asyncio.sleep(RETRY_SECONDS)

    async def _pull(self) -> Image:
        """Alternates between ErrImagePull and a longer ImagePullBackOff, as the kubelet does."""
        events, tries = self._pod.events, 0
        while not (image := self._pod.node.faults.image(name := self._pod.container(self._name)["image"])).pullable:
            cause = (
                f'rpc error: code = NotFound desc = failed to pull and unpack image "{name}": '
                f'failed to resolve reference "{name}": {name}: not found'
            )
            if tries % PULL_BACK_OFF_TRIES == 0:
                self._show_waiting("ErrImagePull", cause)
                events.warn("Failed", f'Failed to pull image "{name}": {cause}', self._field)
                events.warn("Failed", "Error: ErrImagePull", self._field)
            elif tries % PULL_BACK_OFF_TRIES == 1:
                self._show_waiting("ImagePullBackOff", f'Back-off pulling image "{name}": ErrImagePull: {cause}')
                events.note("BackOff", f'Back-off pulling image "{name}"', self._field)
                events.warn("Failed", "Error: ImagePullBackOff", self._field)
            tries += 1
            await asyncio.sleep(RETRY_SECONDS)
        return image

    async def _configure(self, spec: Json, image: Image, message_file: Path) -> Sandbox:
        pod, node = self._pod, self._pod.node
        security = pod.spec.get("securityContext", {}) | spec.get("securityContext", {})
        uid = security.get("runAsUser", IMAGE_USER)
        if security.get("runAsNonRoot") and uid == 0:
            where = f'(pod: "{pod.label}", container: {self._name})'
            raise ConfigError(f"container's runAsUser breaks non-root policy {where}")
        # The pod's own variables win over the device plugin's, as they do on a real node.
        own = {"NVIDIA_VISIBLE_DEVICES": ",".join(gpus)} if (gpus := pod.gpus[self._name]) else {}
        own |= await variables(node.api, pod.downward(), spec, pod.service_links())
        return Sandbox(
            command=[expand(word, own) for word in spec.get("command", []) + spec.get("args", [])],
            variables=rootfs.variables(image, uid) | {"HOSTNAME": pod.hostname} | own,
            working_dir=spec.get("workingDir", "/"),
            hostname=pod.hostname,
            uid=uid,
            gid=security.get("runAsGroup", 0 if "runAsUser" in security else IMAGE_USER),
            read_only_root=security.get("readOnlyRootFilesystem", False),
            mounts=[
                *rootfs.mounts(node.settings.state, image),
                Mount("/etc/hosts", pod.hosts_file, read_only=True),
                Mount(spec["terminationMessagePath"], message_file),
                *pod.volumes.mounts(spec, own),
            ],
        )
