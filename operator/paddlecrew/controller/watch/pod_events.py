"""Looks up the Events of pods that do not start. It asks only while there are such pods."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from datetime import datetime

from paddlecrew.coordinator.scheduling.readiness import CHANGING_OWNERSHIP
from paddlecrew.kube.api import parse_time, path_of
from paddlecrew.protocol.messages import Diagnosis

from ..api_client import REQUEST_ERRORS, Kube
from ..pod_status.pending import pending_reason_from_event
from ..pod_status.worker import CLAIMED
from .cache import Cache, Entry

_log = logging.getLogger(__name__)
_SECONDS = 3
# Each list reads all of a namespace's Events from etcd, so pods that have been slow for long get fewer.
_EAGER_SECONDS, _EVERY_NTH = 120, 10
# The kubelet tries a mount every two minutes at least, and after 25 Events tells of one try in five minutes.
_FRESH_SECONDS = 450


async def poll_pod_events(kube: Kube, cache: Cache) -> None:
    for look in itertools.count():
        await asyncio.sleep(_SECONDS)
        slow: dict[str, dict[str, Entry]] = defaultdict(dict)
        due: set[str] = set()
        for uid, entry in cache.kinds["pods"].entries.items():
            worker = entry.worker
            if not worker or worker.started_at or worker.waiting or worker.released:
                continue
            # The scheduler says nothing of a pod whose claim could not be made.
            if since := worker.scheduled_at or (worker.created_at if CLAIMED in worker.uses else None):
                slow[entry.namespace][uid] = entry
                if look % _EVERY_NTH == 0 or time.time() - since < _EAGER_SECONDS:
                    due.add(entry.namespace)
        for namespace in due:
            try:
                await _look_up(kube, cache, namespace, slow[namespace])
            except REQUEST_ERRORS as error:
                _log.warning("could not list the Events of %s: %r", namespace, error)


async def _look_up(kube: Kube, cache: Cache, namespace: str, entries: dict[str, Entry]) -> None:
    told: list[tuple[datetime, str, Diagnosis]] = []
    async for page in kube.pages(path_of("events", namespace), fieldSelector="involvedObject.kind=Pod,type=Warning"):
        for event in page["items"]:
            seen_at = parse_time(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
            if time.time() - seen_at.timestamp() < _FRESH_SECONDS and (wait := pending_reason_from_event(event)):
                told.append((seen_at, event["involvedObject"].get("uid"), wait))
    # The latest word counts, but a mount that takes long because of fsGroup is also said to have timed out.
    told.sort(key=lambda each: (each[2].reason == CHANGING_OWNERSHIP, each[0]))
    event_reasons = {uid: wait for _, uid, wait in told}
    for uid, entry in entries.items():
        if cache.kinds["pods"].entries.get(uid) is entry:
            entry.event_reason = event_reasons.get(uid)
            cache.pass_on(entry)
