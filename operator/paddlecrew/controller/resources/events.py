"""Tells of a job's changes of phase, failures and waits as Events."""

import asyncio
import logging
import time
from datetime import datetime, timezone

from paddlecrew.api.job import KIND, TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.kube.api import path_of

from ..api_client import REQUEST_ERRORS, Kube

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 60
_ORDINARY = ("Suspended", "Queued", "InstallingRequirements")
_PASSING = ("", "Starting", "Stopping")


class EventRecorder:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._told: dict[tuple[str, str], float] = {}
        self._posts: set[asyncio.Task[None]] = set()

    def tell(self, job: TrainingJob, status: JobStatus) -> None:
        """`job` has the status before."""
        before = job.status
        if status.phase != before.phase:
            cause = (
                f"{status.reason}: "
                if status.phase in ("Failed", "Restarting") and status.reason not in _PASSING
                else ""
            )
            plain = f"Attempt {status.attempt} has started." if status.started else "The ranks have stopped."
            self._post(job, status.phase, cause + (status.message or plain), bool(cause))
        elif status.reason not in (*_PASSING, before.reason):
            self._post(job, status.reason, status.message, warning=status.reason not in _ORDINARY)
        for each in status.warnings or ():
            if each not in (before.warnings or ()):
                self._post(job, each.reason, each.message, warning=True)

    def _post(self, job: TrainingJob, reason: str, message: str, warning: bool) -> None:
        now = time.monotonic()
        # The oldest come first.
        while self._told and now - next(iter(self._told.values())) > _REPEAT_SECONDS:
            del self._told[next(iter(self._told))]
        if (job.key, reason) in self._told:
            return
        self._told[job.key, reason] = now
        _log.info(
            "%s", message, extra={"namespace": job.metadata.namespace, "job": job.metadata.name, "reason": reason}
        )
        post = asyncio.create_task(self._create(job, reason, message, warning))
        self._posts.add(post)
        post.add_done_callback(self._posts.discard)

    async def _create(self, job: TrainingJob, reason: str, message: str, warning: bool) -> None:
        metadata, now = job.metadata, datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid}
        event = {
            "metadata": {"name": f"{metadata.name}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": job.api_version, "kind": KIND, **subject},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": "paddlecrew"},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        try:
            await self._kube.request("POST", path_of("events", metadata.namespace), event)
        except REQUEST_ERRORS as error:
            _log.warning("could not post an Event for %s: %r", job.stem, error)
