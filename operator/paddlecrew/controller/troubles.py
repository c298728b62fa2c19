"""Looks up the Events of pods that have a node but do not start. It asks only while there are such pods."""

import asyncio
import logging
import time
from collections import defaultdict
from datetime import datetime

from paddlecrew.inpod.protocol import Diagnosis

from .kube import REQUEST_ERRORS, Kube, path_of
from .mirror import Entry, Mirror
from .waits import wait_from_event

_log = logging.getLogger(__name__)
_SECONDS = 3
# The kubelet tries a mount again every two minutes at least, so an older complaint is settled.
_FRESH_SECONDS = 300


async def follow_troubles(kube: Kube, mirror: Mirror) -> None:
    while True:
        await asyncio.sleep(_SECONDS)
        slow: dict[str, dict[str, Entry]] = defaultdict(dict)
        for uid, entry in mirror.kinds["pods"].entries.items():
            worker = entry.worker
            if worker and worker.scheduled_at and not (worker.started_at or worker.waiting or worker.released):
                slow[entry.namespace][uid] = entry
        for namespace, entries in slow.items():
            try:
                await _look_up(kube, mirror, namespace, entries)
            except REQUEST_ERRORS as error:
                _log.warning("could not list the Events of %s: %s", namespace, error or type(error).__name__)


async def _look_up(kube: Kube, mirror: Mirror, namespace: str, entries: dict[str, Entry]) -> None:
    troubles: dict[str, Diagnosis] = {}
    async for page in kube.pages(path_of("events", namespace), fieldSelector="involvedObject.kind=Pod,type=Warning"):
        for event in page["items"]:
            seen_at = datetime.fromisoformat(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
            if time.time() - seen_at.timestamp() < _FRESH_SECONDS and (wait := wait_from_event(event)):
                troubles.setdefault(event["involvedObject"].get("uid"), wait)
    for uid, entry in entries.items():
        if mirror.kinds["pods"].entries.get(uid) is entry:
            entry.trouble = troubles.get(uid)
            mirror.pass_on(entry)
