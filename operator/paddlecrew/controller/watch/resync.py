"""Checks the watches against lists: kopf reports no deletion that it missed, and a watch can die unnoticed."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from paddlecrew.api.job import PLURAL
from paddlecrew.errors import ForbiddenError
from paddlecrew.kube.api import path_of
from paddlecrew.manifests import labels

from ..api_client import REQUEST_ERRORS, Kube
from ..pod_status.worker import job_key_of
from .cache import Cache, version_of

_log = logging.getLogger(__name__)
_SECONDS = 30
_CATCH_UP_SECONDS = 10
_RETRY_SECONDS = 1
SELECTORS = {"pods": labels.JOB_UID, PLURAL: ""}


class _Watch(NamedTuple):
    plural: str
    # Empty for the whole cluster.
    namespace: str

    def __str__(self) -> str:
        return f"{self.plural} of {self.namespace}" if self.namespace else self.plural


class Resync:
    def __init__(self, kube: Kube, cache: Cache, namespaces: Sequence[str] = ()) -> None:
        """No namespace means the whole cluster."""
        self._kube, self._cache = kube, cache
        self._listed = {_Watch(plural, namespace): 0 for plural in SELECTORS for namespace in namespaces or [""]}

    async def catch_up(self) -> None:
        """Returns once the watches have brought all that exists, which kopf does not tell."""
        for watch in self._listed:
            while not await self._has_arrived(watch):
                _log.info("still waiting for the watch on %s", watch)

    async def _has_arrived(self, watch: _Watch) -> bool:
        kind = self._cache.kinds[watch.plural]
        try:
            _, awaited = await self._list(watch)
        except REQUEST_ERRORS as error:
            # The namespace has just gone, and only a new start leaves it out.
            if isinstance(error, ForbiddenError) and watch.namespace:
                raise
            _log.warning("could not list %s: %r", watch, error)
            await asyncio.sleep(_RETRY_SECONDS)
            return False
        # What is deleted before kopf's own list never comes, so the caller lists again.
        clock = asyncio.get_running_loop().time
        deadline = clock() + _CATCH_UP_SECONDS
        for uid in awaited:
            while uid not in kind.entries and uid not in kind.tombstones:
                if clock() > deadline:
                    return False
                await asyncio.sleep(0.02)
        return True

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            await self.check()

    async def check(self) -> None:
        self._cache.prune()
        for watch in self._listed:
            try:
                await self._check(watch)
            except REQUEST_ERRORS as error:
                _log.warning("could not list %s: %r", watch, error)
                self._listed[watch] = 0

    async def _check(self, watch: _Watch) -> None:
        kind = self._cache.kinds[watch.plural]
        listed, found = await self._list(watch)
        for uid, entry in list(kind.entries.items()):
            if uid not in found and entry.version <= listed and watch.namespace in ("", entry.namespace):
                self._cache.lose(watch.plural, uid)
        # A change that was there at the last check has had time enough to arrive.
        if any(kind.watched[namespace] < version <= self._listed[watch] for namespace, version in found.values()):
            _log.error("the watch on %s has fallen behind", watch)
            self._cache.dead_watches.add(str(watch))
        else:
            self._cache.dead_watches.discard(str(watch))
        self._listed[watch] = listed
        if not watch.namespace:
            # Namespaces come and go. The list may have objects that the cache has given up.
            inhabited = {each.namespace for each in kind.entries.values()} | {each for each, _ in found.values()}
            for namespace in kind.watched.keys() - inhabited:
                del kind.watched[namespace]

    async def _list(self, watch: _Watch) -> tuple[int, dict[str, tuple[str, int]]]:
        """The list's version, and by UID the namespace and version of each object that is ours."""
        listed, found = 0, {}
        async for page in self._kube.pages(path_of(*watch), only_metadata=True, labelSelector=SELECTORS[watch.plural]):
            listed = version_of(page)
            for item in page["items"]:
                # The cache forgets a job as soon as its deletion begins.
                if job_key_of(item) if watch.plural == "pods" else "deletionTimestamp" not in item["metadata"]:
                    found[item["metadata"]["uid"]] = item["metadata"]["namespace"], version_of(item)
        return listed, found
