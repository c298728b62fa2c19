"""A pod's life on its node, from admission to removal."""

import asyncio
import shutil
import time

from tests.cluster.https import Json
from tests.cluster.node.container import Container
from tests.cluster.node.faults import Refusal
from tests.cluster.node.pod_context import PodContext
from tests.cluster.node.preparation import RETRY_SECONDS
from tests.cluster.node.services import is_ready
from tests.cluster.node.status import Failure, Status
from tests.cluster.node.tasks import race, spawn

VOLUME_REFRESH_SECONDS = 60
# What the API server answers when the pod is gone, or another has its name.
POD_GONE = (404, 409, 422)


class Pod:
    def __init__(self, context: PodContext) -> None:
        self.context = context
        self.containers = [Container(context, spec, init=True) for spec in context.spec.get("initContainers", [])]
        self.containers += [Container(context, spec, init=False) for spec in context.spec["containers"]]
        self.status = Status(context, self.containers)
        self.gone = asyncio.Event()
        self._deleted, self._stopping, self._grace_over = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._began = time.monotonic()
        self._deadline: asyncio.TimerHandle | None = None
        self._restarters: list[asyncio.Task[None]] = []
        # Now, not in a task: pods are admitted in the order in which they arrive.
        admission = context.node.admit(context.uid, context.spec)
        if isinstance(admission, Refusal):
            self.status.refusal = admission
            context.events.warn(admission.reason, admission.message)
        else:
            context.gpus = admission

    def update(self, manifest: Json, gone: bool) -> None:
        context, meta, before = self.context, manifest["metadata"], self.context.manifest["metadata"]
        context.manifest = manifest
        if gone:
            self.gone.set()
            context.node.release(context.uid)
        if gone or "deletionTimestamp" in meta:
            self._deleted.set()
            self._stop(0 if gone else meta["deletionGracePeriodSeconds"])
        if self.status.finished or gone:
            return
        if (seconds := context.spec.get("activeDeadlineSeconds")) is not None:
            if self._deadline:
                self._deadline.cancel()
            self._deadline = asyncio.get_running_loop().call_at(self._began + seconds, self._miss_deadline)
        if any(meta.get(key) != before.get(key) for key in ("labels", "annotations")):
            spawn(context.volumes.refresh(context.downward()))
        # The node controller marks the pods of a silent node unready, and only their node can undo that.
        if not is_ready(manifest) and all(c.ready for c in self.containers if c.sidecar or not c.init):
            context.status_changed.set()

    def evict(self, failure: Failure) -> None:
        self.context.events.warn(failure.reason, failure.message)
        self.status.failure = failure
        self._stop(0)

    async def live(self) -> None:
        reporting = spawn(self._report())
        if not self.status.refusal:
            if not self._stopping.is_set():
                await race(self._run_containers(), self._stopping.wait(), self._refresh_volumes())
            await self._stop_containers()
        self.context.node.release(self.context.uid)
        self.status.finished = True
        self.context.status_changed.set()
        await asyncio.to_thread(self.context.volumes.remove)
        await reporting
        await self._deleted.wait()
        if not self.gone.is_set():
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.context.uid}}
            await self.context.node.api.request("DELETE", self.context.path, options, ignore=POD_GONE)
        await self.gone.wait()  # A finalizer may keep the pod, and with it the logs.
        await asyncio.to_thread(shutil.rmtree, self.context.folder, ignore_errors=True)

    def _stop(self, grace: float) -> None:
        """A later call can shorten the grace period, but not lengthen it."""
        self._stopping.set()
        asyncio.get_running_loop().call_later(grace, self._grace_over.set)

    def _miss_deadline(self) -> None:
        if not self._stopping.is_set() and not self.status.refusal:
            message = "Pod was active on the node longer than the specified deadline"
            self.context.events.note("DeadlineExceeded", message)
            self.status.failure = Failure("DeadlineExceeded", message)
            self._stop(self.context.spec["terminationGracePeriodSeconds"])

    async def _run_containers(self) -> None:
        context = self.context
        context.status_changed.set()
        while problems := await context.volumes.set_up(context.downward()):
            for problem in problems:
                context.events.warn("FailedMount", problem)
            await asyncio.sleep(RETRY_SECONDS)
        context.write_hosts()
        context.has_network = True
        context.status_changed.set()
        for container in self.containers:
            if container.sidecar:
                self._start(container)
                await container.started.wait()
            elif container.init:
                await self._start(container)
                if not container.succeeded:
                    return
        self.status.initialized = True
        await asyncio.gather(*(self._start(container) for container in self.containers if not container.init))

    def _start(self, container: Container) -> asyncio.Task[None]:
        self._restarters.append(spawn(container.keep_running()))
        return self._restarters[-1]

    async def _stop_containers(self) -> None:
        if not self._stopping.is_set():
            self._stop(self.context.spec["terminationGracePeriodSeconds"])
        for restarter in self._restarters:
            restarter.cancel()
        await asyncio.gather(*(c.stop(self._grace_over) for c in self.containers if not c.sidecar))
        for container in reversed(self.containers):
            if container.sidecar:
                await container.stop(self._grace_over)
        for container in self.containers:
            container.give_up(had_its_turn=self.status.initialized)

    async def _refresh_volumes(self) -> None:
        while True:
            await asyncio.sleep(VOLUME_REFRESH_SECONDS)
            await self.context.volumes.refresh(self.context.downward())

    async def _report(self) -> None:
        context, final = self.context, False
        while not final:
            await context.status_changed.wait()
            since = time.monotonic()
            while (left := since + context.node.faults.status_delay - time.monotonic()) > 0:
                await asyncio.sleep(min(left, RETRY_SECONDS))  # A test may shorten the delay meanwhile.
            await context.node.connected.wait()
            if self.gone.is_set():
                return
            context.status_changed.clear()
            final = self.status.finished
            patch = {"metadata": {"uid": context.uid}, "status": self.status.render()}
            await context.node.api.request("PATCH", f"{context.path}/status", patch, ignore=POD_GONE)
