"""Keeps a second operator, a standby or one on a node that was given up for lost, from acting at the same time.

The kubernetes package's election cannot hand a Lease over, and ends at the first refused connection.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone

from paddlecrew.api.model import Json
from paddlecrew.errors import NotFoundError
from paddlecrew.kube.api import path_of

from .api_client import REQUEST_ERRORS, Kube

_log = logging.getLogger(__name__)
LEADER = "paddlecrew.io/leader"
_OPERATORS = "spec.serviceAccountName=paddlecrew"
_NAME = "paddlecrew"
_DURATION_SECONDS = 10
_RENEW_SECONDS = 2
# Once the label is set, only a person or a late request of the last holder can move it.
_RELABEL_SECONDS = 10
# A successor waits for the whole duration, so the two never overlap.
_TRUST_SECONDS = _DURATION_SECONDS - _RENEW_SECONDS


class Lease:
    def __init__(self, kube: Kube, namespace: str, identity: str) -> None:
        self._kube, self._namespace, self._identity = kube, namespace, identity
        self._path = path_of("leases", namespace, _NAME)
        self._version, self._changed_at = "", 0.0
        self._released = False
        self._rival_seen_at = -math.inf
        # Set each time that we have taken or renewed it.
        self.renewed = asyncio.Event()

    @property
    def is_kept_by_another(self) -> bool:
        """Only if we saw that one at work. A name that a dead holder has left does not count."""
        return time.monotonic() - self._rival_seen_at < _DURATION_SECONDS

    async def acquire(self) -> None:
        _log.info("stands by until the Lease is free")
        while not await self._try():
            await asyncio.sleep(_RENEW_SECONDS / 4)

    async def hold(self, lapsed: Callable[[], None], regained: Callable[[], None]) -> None:
        """Returns when another holds it.

        From here, an API server that is down looks like one that only we cannot reach. So a Lease that was not renewed
        in time has lapsed, but that ends nothing: a crash back-off would only lengthen an outage.
        """
        while True:
            renewal = asyncio.create_task(self._renew())
            if not (in_time := (await asyncio.wait([renewal], timeout=_TRUST_SECONDS))[0]):
                _log.warning("the Lease has lapsed; turning agents away until it is renewed")
                lapsed()
            if not await renewal:
                _log.error("another operator has taken the Lease")
                return
            if not in_time:
                regained()

    async def _renew(self) -> bool:
        held = None
        while held is None:
            await asyncio.sleep(_RENEW_SECONDS)
            held = await self._try()
        return held

    async def release(self) -> None:
        self._released = True
        with suppress(*REQUEST_ERRORS):
            lease = await self._kube.request("GET", self._path)
            if lease["spec"].pop("holderIdentity", None) == self._identity:
                await self._kube.request("PUT", self._path, lease)

    async def _try(self) -> bool | None:
        """None if that could not be found out."""
        try:
            # A connection that has gone dead must not hold up the next try.
            return await asyncio.wait_for(self._take_or_renew(), _DURATION_SECONDS)
        except REQUEST_ERRORS as error:
            _log.warning("could not take or renew the Lease: %r", error)
            return None

    async def _take_or_renew(self) -> bool:
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": self._identity, "leaseDurationSeconds": _DURATION_SECONDS, "renewTime": now}
        try:
            lease = await self._kube.request("GET", self._path)
        except NotFoundError:
            await self._kube.request(
                "POST", path_of("leases", self._namespace), {"metadata": {"name": _NAME}, "spec": ours}
            )
            self.renewed.set()
            return True
        taken = lease["spec"].get("holderIdentity") not in (None, "", self._identity)
        # Expiry is judged on our own clock, which need not agree with the holder's.
        if lease["metadata"]["resourceVersion"] != self._version:
            if taken and self._version:
                self._rival_seen_at = time.monotonic()
            self._version, self._changed_at = lease["metadata"]["resourceVersion"], time.monotonic()
        if taken and time.monotonic() - self._changed_at < _DURATION_SECONDS:
            return False
        if not self._released:
            await self._kube.request("PUT", self._path, lease | {"spec": ours})
            self.renewed.set()
        return True


class LeaderLabel:
    """Leads agents to the holder of the Lease. Every replica is Ready, so the Service selects by a label."""

    def __init__(self, kube: Kube, namespace: str, pod: str) -> None:
        self._kube, self._namespace, self._pod = kube, namespace, pod
        self.is_set = asyncio.Event()

    async def keep(self, renewed: asyncio.Event) -> None:
        """Returns if our pod is being deleted. The Service then leaves it out, and a SIGTERM at its start was lost.

        It looks only right after a renewal: one who has lost the Lease must not take the label back.
        """
        while True:
            await renewed.wait()
            renewed.clear()
            try:
                if "deletionTimestamp" in await self._move_label():
                    _log.warning("gives the Lease up, as this pod is being deleted")
                    return
            except REQUEST_ERRORS as error:
                _log.warning("could not point the Service at this pod: %r", error)
                continue
            self.is_set.set()
            await asyncio.sleep(_RELABEL_SECONDS)
            renewed.clear()

    async def _move_label(self) -> Json:
        """Returns our pod's metadata."""
        pods = path_of("pods", self._namespace)
        pages = self._kube.pages(pods, only_metadata=True, labelSelector=f"{LEADER}=true", fieldSelector=_OPERATORS)
        labelled = {pod["metadata"]["name"]: pod async for page in pages for pod in page["items"]}
        # A dead leader cannot take its own off, and stays Ready until its node is given up.
        for name in labelled.keys() - {self._pod}:
            await self._label(name, None)
        return dict((labelled.get(self._pod) or await self._label(self._pod, "true"))["metadata"])

    async def _label(self, pod: str, value: str | None) -> Json:
        change = {"metadata": {"labels": {LEADER: value}}}
        return await self._kube.request("PATCH", path_of("pods", self._namespace, pod), change)
