"""The runtime's host on a cluster: workers are pods, and the status is stored in the resource."""

import asyncio
from weakref import WeakKeyDictionary

from paddlecrew.api.job import KIND, PLURAL, TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.coordinator.types import Decision, Reservations, Worker
from paddlecrew.errors import ConflictError, NotFoundError
from paddlecrew.kube.api import path_of
from paddlecrew.manifests.pods import ClusterDefaults
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.runtime.host import Caller, StaleJobError
from paddlecrew.runtime.manager import Runtime

from .api_client import Kube
from .resources.events import EventRecorder
from .resources.network_policies import Isolation
from .resources.pod_groups import release
from .resources.pods import PodCreator
from .token_review import TokenReviewer
from .watch.cache import Cache


class ClusterHost:
    progress_seconds = 5.0
    pods_shown = 1

    def __init__(self, kube: Kube, defaults: ClusterDefaults, isolate_jobs: bool = False) -> None:
        self._kube, self._defaults = kube, defaults
        self.runtime = Runtime(self)
        self.cache = Cache(self.runtime)
        self.isolation = Isolation(kube, self.runtime, self.cache, defaults) if isolate_jobs else None
        self._events, self._tokens = EventRecorder(kube), TokenReviewer(kube, self.cache)
        # Both by each job's reconciler, so that an entry goes with its job.
        self._creators: WeakKeyDictionary[object, PodCreator] = WeakKeyDictionary()
        self._released: WeakKeyDictionary[object, Reservations] = WeakKeyDictionary()

    async def store_status(self, job: TrainingJob, status: JobStatus) -> None:
        metadata = {
            "name": job.metadata.name,
            "uid": job.metadata.uid,
            "resourceVersion": job.metadata.resource_version,
        }
        body = {"apiVersion": job.api_version, "kind": KIND, "metadata": metadata, "status": status.to_json()}
        try:
            stored = await self._kube.request("PUT", f"{_path(job)}/status", body)
        except (ConflictError, NotFoundError):
            await self._read_again(job)
            raise StaleJobError from None
        self._events.tell(job, status)
        self.cache.see(PLURAL, stored)

    async def _read_again(self, job: TrainingJob) -> None:
        try:
            current = await self._kube.request("GET", _path(job))
        except NotFoundError:
            current = None
        if current and current["metadata"]["uid"] == job.metadata.uid:
            self.cache.see(PLURAL, current)
        else:
            self.cache.lose(PLURAL, job.metadata.uid)

    async def create(self, job: TrainingJob, workers: list[Worker]) -> Diagnosis | None:
        reconciler = self.runtime.jobs[job.key]
        staying = (each for each in reconciler.workers.values() if not (each.released or each.deleting or each.gone))
        defaults = self._defaults.matching(each.image for each in staying if each.revision == job.spec.revision)
        creator = self._creators.pop(reconciler, None)
        creator = creator or PodCreator(self._kube, self.cache, self.isolation, defaults, job)
        try:
            obstacle = await creator.run(job, workers)
        finally:
            # The job may have given up the group while it was being made.
            self._released.pop(reconciler, None)
        if obstacle and obstacle.retry:
            self._creators[reconciler] = creator
        return obstacle

    async def settle(self, job: TrainingJob, decision: Decision) -> None:
        reconciler, reservations = self.runtime.jobs.get(job.key), decision.reservations
        if reconciler and job.status.finished:
            # Its pods stay for their logs, but their last reports are of no more use.
            for name in [name for name, worker in reconciler.workers.items() if worker.released]:
                reconciler.mailbox.forget(name)
        if reconciler and reservations and reservations != self._released.get(reconciler):
            self._released[reconciler] = reservations
            try:
                await release(self._kube, job, reservations)
            except Exception:
                self._released.pop(reconciler, None)
                raise
        if decision.delete_job:
            # Someone may just have raised the TTL.
            await self._kube.delete(_path(job), job.metadata.uid, resourceVersion=job.metadata.resource_version or "")

    async def remove(self, job: TrainingJob, workers: list[Worker]) -> None:
        paths = {worker.uid: path_of("pods", job.metadata.namespace, worker.name) for worker in workers}
        answers = await asyncio.gather(*(self._kube.delete(path, uid) for uid, path in paths.items()))
        for pod in answers:
            if pod and pod["kind"] == "Pod":
                self.cache.see("pods", pod)

    async def identify(self, token: str) -> Caller | None:
        return await self._tokens.identify(token)


def _path(job: TrainingJob) -> str:
    return path_of(PLURAL, job.metadata.namespace, job.metadata.name)
