"""Passes jobs and pods to the runtime, from watches and our own writes, never letting older undo newer."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from paddlecrew.api.job import PLURAL, TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.api.status import JobStatus
from paddlecrew.coordinator.types import Worker
from paddlecrew.protocol.messages import Diagnosis
from paddlecrew.runtime.manager import Runtime

from .. import metrics
from ..pod_status.worker import job_key_of, worker_of

_log = logging.getLogger(__name__)
_TOMBSTONE_SECONDS = 120


@dataclass
class Entry:
    version: int
    job_key: str
    worker: Worker | None = None
    # What Events say of a pod that does not start.
    event_reason: Diagnosis | None = None
    # The pod's token that last passed a review.
    token: str = ""

    @property
    def namespace(self) -> str:
        return self.job_key.partition("/")[0]


@dataclass
class Kind:
    entries: dict[str, Entry] = field(default_factory=dict)
    # When each UID was last seen to go. The answer to a write may arrive after the object's deletion.
    tombstones: dict[str, float] = field(default_factory=dict)
    # The highest resourceVersion that the watch has brought from each namespace.
    watched: Counter[str] = field(default_factory=Counter)


def version_of(resource: Json) -> int:
    return int(resource["metadata"]["resourceVersion"])


class Cache:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.kinds = {"pods": Kind(), PLURAL: Kind()}
        # Those that the resync has found to be behind.
        self.dead_watches: set[str] = set()
        self.on_job_lost: Callable[[str], None] = lambda job_key: None

    def watched(self, plural: str, event: Json) -> None:
        kind, resource = self.kinds[plural], event["object"]
        namespace = resource["metadata"]["namespace"]
        kind.watched[namespace] = max(kind.watched[namespace], version_of(resource))
        self.see(plural, resource)
        if event["type"] == "DELETED":
            self.lose(plural, resource["metadata"]["uid"])

    def see(self, plural: str, resource: Json) -> None:
        kind, uid, version = self.kinds[plural], resource["metadata"]["uid"], version_of(resource)
        known = kind.entries.get(uid)
        if uid in kind.tombstones or (known and known.version >= version):
            return
        if plural == PLURAL:
            kind.entries[uid] = Entry(version, f"{resource['metadata']['namespace']}/{uid}")
            self._see_job(resource)
        elif job_key := job_key_of(resource):
            entry = kind.entries.setdefault(uid, Entry(version, job_key))
            entry.version, entry.worker = version, worker_of(resource)
            self.pass_on(entry)
        elif known:
            self.lose(plural, uid)

    def _see_job(self, resource: Json) -> None:
        if "deletionTimestamp" in resource["metadata"]:
            self.lose(PLURAL, resource["metadata"]["uid"])
            return
        try:
            # During an upgrade the CRD is newer than we are for a moment.
            job = TrainingJob.model_validate(resource, extra="ignore")
        except ValidationError as error:
            _log.error("cannot read the TrainingJob %s: %s", resource["metadata"]["name"], error)
            return
        metrics.JOBS.change(self._status_of(job.key), job.status)
        self._runtime.see_job(job)

    def _status_of(self, job_key: str) -> JobStatus | None:
        known = self._runtime.jobs.get(job_key)
        return known.job.status if known and known.job else None

    def pass_on(self, entry: Entry) -> None:
        if worker := entry.worker:
            explained = worker.waiting or worker.started_at or not entry.event_reason
            self._runtime.see_worker(
                entry.job_key, worker if explained else replace(worker, waiting=entry.event_reason)
            )

    def lose(self, plural: str, uid: str) -> None:
        kind = self.kinds[plural]
        kind.tombstones[uid] = time.monotonic()
        if entry := kind.entries.pop(uid, None):
            if entry.worker:
                self._runtime.lose_worker(entry.job_key, entry.worker)
            else:
                metrics.JOBS.change(self._status_of(entry.job_key), None)
                self._runtime.forget_job(entry.job_key)
                self.on_job_lost(entry.job_key)

    def prune(self) -> None:
        oldest = time.monotonic() - _TOMBSTONE_SECONDS
        for kind in self.kinds.values():
            kind.tombstones = {uid: at for uid, at in kind.tombstones.items() if at > oldest}
