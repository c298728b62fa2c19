"""Keeps each job's NetworkPolicies in step with the job, and with the other policies of its namespace."""

import asyncio
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.errors import ConflictError, ForbiddenError
from paddlecrew.kube.api import path_of
from paddlecrew.manifests import labels
from paddlecrew.manifests.network_policies import TEMPORARY, Opening, deleted_job_policy, job_policy, openings_of
from paddlecrew.manifests.pods import ClusterDefaults, role_templates
from paddlecrew.manifests.selectors import isolates
from paddlecrew.protocol.roles import Role
from paddlecrew.runtime.manager import Runtime

from ..api_client import REQUEST_ERRORS, Kube
from ..watch.cache import Cache

_log = logging.getLogger(__name__)
_PLURAL = "networkpolicies"
# Namespaces with declared ports or deleted jobs are checked each time, and the others only every nth.
_SECONDS, _EVERY_NTH = 3, 10
# Such a namespace admits nothing new, which nobody can or need mend.
_NAMESPACE_DELETED = re.compile(r'because it is being terminated|^namespaces "[^"]+" not found')


class Isolation:
    def __init__(self, kube: Kube, runtime: Runtime, cache: Cache, defaults: ClusterDefaults) -> None:
        self._kube, self._runtime, self._cache, self._defaults = kube, runtime, cache, defaults
        # By each job's key, with what they were made from.
        self._openings: dict[str, tuple[object, list[Opening]]] = {}
        self._due: set[str] = set()
        self._posts: set[asyncio.Task[None]] = set()
        cache.on_job_lost = self._cover_deleted_job

    async def cover(self, job: TrainingJob, templates: dict[Role, Json]) -> None:
        """Before any pod is made. For a job that declares no port, this is one request."""
        openings = openings_of(job, templates)
        self._openings[job.key] = _basis(job), openings
        await self._post(job_policy(job))
        for policy in await self._allowed(job.metadata.namespace, openings):
            await self._post(policy)

    def _cover_deleted_job(self, job_key: str) -> None:
        """For a job that has just been deleted. It races the garbage collector, so it cannot wait for a check."""
        if self._runtime.in_control and job_key in self._with_live_pods():
            namespace, _, uid = job_key.partition("/")
            self._due.add(namespace)
            policy = deleted_job_policy(namespace, uid)
            post = asyncio.create_task(_attempt(self._post(policy), policy))
            self._posts.add(post)
            post.add_done_callback(self._posts.discard)

    async def run(self, scope: Sequence[str]) -> None:
        """No namespace means the whole cluster. The first check covers the jobs that an older operator began."""
        for look in itertools.count():
            due, self._due = self._due, set()
            for namespace in due if look % _EVERY_NTH else scope or [""]:
                try:
                    await self.check(namespace)
                except REQUEST_ERRORS as error:
                    _log.warning("could not check the NetworkPolicies of %s: %r", namespace or "the cluster", error)
                    # A namespace that is gone has taken our rights along.
                    if not isinstance(error, ForbiddenError):
                        self._due.add(namespace)
            await asyncio.sleep(_SECONDS)

    async def check(self, namespace: str) -> None:
        # Listed before the jobs are read, so that a new job's policy is never taken for a leftover.
        listed = await self._list(_PLURAL, namespace, labels.JOB_UID, only_metadata=True)
        wanted = {_place(policy): policy for policy in await self._wanted(namespace)}
        if not self._runtime.in_control:
            self._due.add(namespace)
            return
        for policy in listed:
            home, name = _place(policy)
            if not wanted.pop((home, name), None) and TEMPORARY.fullmatch(name):
                await _attempt(self._kube.delete(path_of(_PLURAL, home, name), policy["metadata"]["uid"]), policy)
        for policy in wanted.values():
            await _attempt(self._post(policy), policy)

    async def _wanted(self, namespace: str) -> list[Json]:
        live = self._with_live_pods()
        jobs = {key: reconciler.job for key, reconciler in self._runtime.jobs.items() if reconciler.job}
        self._openings = {key: each for key, each in self._openings.items() if key in jobs}
        policies: list[Json] = []
        openings: dict[str, list[Opening]] = defaultdict(list)
        for key in live | jobs.keys():
            home, _, uid = key.partition("/")
            if namespace not in ("", home):
                continue
            if not (job := jobs.get(key)):
                policies.append(deleted_job_policy(home, uid))
                self._due.add(home)
            elif key in live or not (job.status.finished or job.spec.suspend):
                policies.append(job_policy(job))
                openings[home] += self._openings_of(job)
                await asyncio.sleep(0)  # The first check renders every job.
        for home, each in openings.items():
            policies += await self._allowed(home, each)
        return policies

    def _with_live_pods(self) -> set[str]:
        entries = self._cache.kinds["pods"].entries.values()
        return {each.job_key for each in entries if each.worker and each.worker.node and not each.worker.released}

    def _openings_of(self, job: TrainingJob) -> list[Opening]:
        basis, openings = self._openings.get(job.key, (None, []))
        if basis != _basis(job):
            openings = []
            # No template may end the checks. The job hears of its mistake when its pods are made.
            with suppress(Exception):
                openings = openings_of(job, role_templates(job, self._defaults))
            self._openings[job.key] = _basis(job), openings
        return openings

    async def _allowed(self, namespace: str, openings: list[Opening]) -> list[Json]:
        """Policies add up, so an opening would undo another policy that isolates the same pods."""
        if not openings:
            return []
        self._due.add(namespace)
        others = await self._list(_PLURAL, namespace, f"!{labels.JOB_UID}")
        own = (labels.INDEX, labels.ATTEMPT)
        openings = [each for each in openings if not any(isolates(other, each.pod_labels, own) for other in others)]
        # Schedulers, webhooks and people give pods more labels than their template has.
        pods = await self._list("pods", namespace, labels.ROLE, only_metadata=True) if openings and others else []
        marks = [pod["metadata"]["labels"] for pod in pods]
        isolated = [each for each in marks if any(isolates(other, each) for other in others)]
        return [policy for policy, _ in openings if not any(isolates(policy, each) for each in isolated)]

    async def _list(self, plural: str, namespace: str, selector: str, only_metadata: bool = False) -> list[Json]:
        pages = self._kube.pages(path_of(plural, namespace), only_metadata, labelSelector=selector)
        return [item async for page in pages for item in page["items"]]

    async def _post(self, policy: Json) -> None:
        namespace, name = _place(policy)
        try:
            await self._kube.request("POST", path_of(_PLURAL, namespace), policy)
        except ConflictError as error:
            if error.reason != "AlreadyExists":
                raise
        except ForbiddenError:
            # Quotas and admission come before the name is looked up, and so also refuse what exists already.
            found = await self._kube.request("GET", path_of(_PLURAL, namespace), fieldSelector=f"metadata.name={name}")
            if not found["items"]:
                raise


async def _attempt(request: Awaitable[object], policy: Json) -> None:
    """One namespace's refusal must not keep the others waiting. The next check tries again."""
    try:
        await request
    except REQUEST_ERRORS as error:
        if not _NAMESPACE_DELETED.search(str(error)):
            _log.warning("could not create or remove the NetworkPolicy %s/%s: %r", *_place(policy), error)


def _basis(job: TrainingJob) -> object:
    return job.spec.revision, job.metadata.labels


def _place(policy: Json) -> tuple[str, str]:
    return policy["metadata"]["namespace"], policy["metadata"]["name"]
