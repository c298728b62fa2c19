"""Creates a job's pods, or says what prevents that."""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from http import HTTPStatus

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json, SpecError
from paddlecrew.api.spec import KUEUE_LABEL, KUEUE_TAKES_NO_SPARES
from paddlecrew.coordinator.context import STARTING
from paddlecrew.coordinator.types import Group, Worker
from paddlecrew.errors import NotFoundError, PaddlecrewError
from paddlecrew.kube.api import path_of
from paddlecrew.manifests.affinity import away_from_bad_nodes, on_one_node
from paddlecrew.manifests.gang_schedulers import GANG_SCHEDULERS, KUEUE_GATE
from paddlecrew.manifests.gpus import DRA_VERSION
from paddlecrew.manifests.pod_groups import pod_group_of
from paddlecrew.manifests.pods import (
    ClusterDefaults,
    claim_templates_of,
    claims_of,
    config_map_of,
    pod_of,
    role_templates,
)
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.protocol.roles import Role

from ..api_client import ONLY_METADATA, Kube
from ..pod_status.pending import ONE_NODE_HINT
from ..watch.cache import Cache
from .network_policies import Isolation
from .pod_groups import pod_groups_path

_AT_ONCE = 32
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


class BlockedError(Exception):
    def __init__(self, reason: str, message: str, retry: bool = True) -> None:
        self.obstacle = Diagnosis(reason, message, retry)


class PodCreator:
    """One that is blocked is run again, and then neither renders the roles nor posts the ConfigMap a second time."""

    def __init__(
        self, kube: Kube, cache: Cache, isolation: Isolation | None, defaults: ClusterDefaults, job: TrainingJob
    ) -> None:
        self._kube, self._cache, self._isolation, self._defaults, self._job = kube, cache, isolation, defaults, job
        self._namespace = job.metadata.namespace
        self._rendered: dict[Role, Json] = {}
        self._templates: dict[Role, Json] = {}

    async def run(self, job: TrainingJob, workers: list[Worker]) -> Diagnosis | None:
        if _basis(job) != _basis(self._job):
            self._rendered = {}
        self._job = job
        try:
            await self._run(workers)
        except SpecError as error:
            return Diagnosis("InvalidSpec", str(error), retry=False)
        except BlockedError as error:
            return error.obstacle
        return None

    async def _run(self, workers: list[Worker]) -> None:
        job = self._job
        if not self._rendered:
            templates = await self._render()
            if workers[0].traits.phase == "Preparing" or (job.spec.finish and not job.status.gang.revision):
                await self._try_other_roles(templates, workers[0].role)
            await _together(self._post_config_map(config_map_of(job, templates)), self._isolate(templates))
            await self._post_claim_templates()
            self._rendered = templates
        one_node = await self._needs_one_node()
        for role, template in self._rendered.items():
            self._templates[role] = away_from_bad_nodes(
                job, on_one_node(job, template) if one_node else template, time.time()
            )
        if workers[0].group:
            await self._open_group(workers[0], workers[0].group)
        # One first, so that a refusal is not asked for many times over.
        pending = iter(workers)
        await self._create([next(pending)])
        await _together(*(self._create(pending) for _ in workers[1 : 1 + _AT_ONCE]))

    async def _render(self) -> dict[Role, Json]:
        """A namespace's LimitRange may not allow the requests that the job never made. It then gives its own."""
        templates = role_templates(self._job, self._defaults)
        roles = self._job.spec.roles()
        if any(own.gpu and not (own.cpu and own.memory) for own in roles.values()):
            refusal = await self._try_role(templates, max(roles, key=lambda role: roles[role].gpu))
            if refusal and refusal.obstacle.reason in ("InvalidSpec", "AdmissionRefused"):
                return role_templates(self._job, self._defaults, default_requests=False)
        return templates

    async def _post_claim_templates(self) -> None:
        path = f"/apis/{DRA_VERSION}/namespaces/{self._namespace}/resourceclaimtemplates"
        try:
            for body in claim_templates_of(self._job):
                await self._post(path, body, "the job's ResourceClaimTemplate")
        except NotFoundError:
            lacking = f"spec.trainer.deviceClass: the cluster has no {DRA_VERSION}, which came with Kubernetes 1.34"
            raise BlockedError("InvalidSpec", f"{lacking}; use gpuResource", retry=False) from None

    async def _isolate(self, templates: dict[Role, Json]) -> None:
        """A job whose policy is refused waits, and does not run in the open."""
        try:
            if self._isolation:
                await self._isolation.cover(self._job, templates)
        except PaddlecrewError as error:
            raise _refusal(error, "the job's NetworkPolicy") from None

    async def _post_config_map(self, body: Json) -> None:
        try:
            # The server would otherwise compress the whole agent, to send it back.
            await self._post(path_of("configmaps", self._namespace), body, "the job's ConfigMap", accept=ONLY_METADATA)
        except BlockedError as error:
            # A quota is charged before the name is looked up, so a full one also refuses what exists already.
            if error.obstacle.reason != "QuotaExceeded" or self._job.status.gang.revision != self._job.spec.revision:
                raise

    async def _open_group(self, worker: Worker, group: Group) -> None:
        if group.queue:
            await self._check_kueue(worker)
        if scheduler := GANG_SCHEDULERS.get(group.gang):
            body, path = pod_group_of(self._job, group, self._templates), pod_groups_path(group.gang, self._namespace)
            try:
                await self._post(path, body, "the job's PodGroup")
            except NotFoundError:
                lacking = f"{scheduler.title} is not installed: the cluster has no PodGroup of {scheduler.api_version}"
                raise self._cannot_queue(f"{lacking}; install it, or remove spec.scheduling.gang") from None

    async def _check_kueue(self, worker: Worker) -> None:
        """A pod that Kueue does not hold back would jump the queue."""
        if self._job.spec.trainer.min_replicas:
            clash = f"spec.trainer.minReplicas: Kueue admits all pods or none; remove it, or the label {KUEUE_LABEL}"
            raise self._cannot_queue(clash, "InvalidSpec")
        # A job that is under way goes on without them.
        if self._job.spec.trainer.spares and not self._job.status.gang.revision:
            raise self._cannot_queue(KUEUE_TAKES_NO_SPARES, "InvalidSpec")
        pod = await self._post_pod(worker, self._templates, dryRun="All")
        if pod and {"name": KUEUE_GATE} not in pod["spec"].get("schedulingGates", []):
            lacking = f"Kueue is not installed, or its pod integration is off for namespace {self._namespace}"
            raise self._cannot_queue(f"{lacking}; have that changed, or remove the label {KUEUE_LABEL}")

    def _cannot_queue(self, message: str, reason: str = "SchedulerMissing") -> BlockedError:
        # A job that is under way waits, since the cause may be an upgrade of its scheduler, or a stray label.
        status = self._job.status
        return BlockedError(reason, message, retry=status.attempt > 0 or status.holds("Prepared"))

    async def _try_other_roles(self, templates: dict[Role, Json], first: Role) -> None:
        """A mistake in a later role's template should not wait until hours of preparing or training are over."""
        for role in templates.keys() - {first}:
            if (refusal := await self._try_role(templates, role)) and not refusal.obstacle.retry:
                raise refusal

    async def _try_role(self, templates: dict[Role, Json], role: Role) -> BlockedError | None:
        """Why the cluster would refuse such a pod."""
        try:
            await self._post_pod(Worker(f"{self._job.stem}-{role}", role, 0, 0, ""), templates, dryRun="All")
        except BlockedError as error:
            return error
        return None

    async def _needs_one_node(self) -> bool:
        spec, one_node = self._job.spec, False
        pods = sum(spec.pods_in("Running").values())
        for name in claims_of(self._job):
            try:
                claim = await self._kube.request("GET", path_of("persistentvolumeclaims", self._namespace, name))
            except NotFoundError:
                advice = f"create it, as `paddlecrew data init --claim {name}` does, and the job goes on"
                message = f"namespace {self._namespace} has no PersistentVolumeClaim {name}; {advice}"
                raise BlockedError("ClaimMissing", message) from None
            modes = set(claim["spec"]["accessModes"])
            if pods > 1 and "ReadWriteOncePod" in modes:
                raise BlockedError("ClaimSingleNode", f"only one pod can mount the claim {name}; {ONE_NODE_HINT}")
            written = spec.volume and spec.volume.claim_name == name
            shared = "ReadWriteMany" in modes or ("ReadOnlyMany" in modes and not written)
            one_node = one_node or ((pods > 1 or bool(spec.trainer.spares)) and not shared)
        return one_node

    async def _create(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            pod = await self._post_pod(worker, self._templates)
            if not pod:
                raise BlockedError(STARTING.reason, STARTING.message)
            self._cache.see("pods", pod)

    async def _post_pod(self, worker: Worker, templates: dict[Role, Json], **query: str) -> Json | None:
        body = pod_of(self._job, worker, templates[worker.role])
        return await self._post(path_of("pods", self._namespace), body, f"the {worker.role} pod", **query)

    async def _post(self, path: str, body: Json, what: str, **options: str) -> Json | None:
        """None if it exists already."""
        try:
            return await self._kube.request("POST", path, body, fieldValidation="Strict", **options)
        except PaddlecrewError as error:
            if error.reason == "AlreadyExists":
                return None
            raise _refusal(error, what) from None


async def _together(*steps: Awaitable[None]) -> None:
    """Raises the first failure, but only when all have ended."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if outcome:
            raise outcome


def _basis(job: TrainingJob) -> object:
    return job.spec.revision, job.metadata.labels, job.status.attempt


def _refusal(error: PaddlecrewError, what: str) -> Exception:
    # Without the object's name, the message stays the same from try to try.
    text = str(error)
    for lead in (" is forbidden: ", " is invalid: ", " cannot be handled as a Pod: "):
        text = text.partition(lead)[2] or text
    if error.code == HTTPStatus.CONFLICT:  # Concurrent charges to one quota.
        return BlockedError(STARTING.reason, STARTING.message)
    if "exceeded quota" in text:
        return BlockedError("QuotaExceeded", f"{what} does not fit the namespace's quota: {text}")
    # Policies refuse with any of these codes, and can be changed.
    if error.code == HTTPStatus.FORBIDDEN or "denied the request" in text or "denied request" in text:
        return BlockedError("AdmissionRefused", f"the cluster refused {what}: {text}")
    if error.code in _INVALID:
        return BlockedError("InvalidSpec", f"the spec and its templates make {what} invalid: {text}", retry=False)
    return error
