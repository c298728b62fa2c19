"""Checks the watches against lists: kopf reports no deletion that it missed, and a watch can die unnoticed."""

import asyncio
import logging

from paddlecrew.api.job import PLURAL
from paddlecrew.manifests import labels

from .kube import REQUEST_ERRORS, Kube, path_of
from .mirror import Mirror, version_of

_log = logging.getLogger(__name__)
_SECONDS = 30
SELECTORS = {"pods": labels.JOB_UID, PLURAL: ""}


class Audit:
    def __init__(self, kube: Kube, mirror: Mirror) -> None:
        self._kube, self._mirror = kube, mirror
        self._listed = dict.fromkeys(SELECTORS, 0)
        self.dead_watches: set[str] = set()

    async def load(self) -> None:
        for plural, selector in SELECTORS.items():
            async for page in self._kube.pages(path_of(plural), labelSelector=selector):
                for resource in page["items"]:
                    self._mirror.see(plural, resource)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            await self.check()

    async def check(self) -> None:
        self._mirror.prune()
        for plural in SELECTORS:
            try:
                await self._check(plural)
            except REQUEST_ERRORS as error:
                _log.warning("could not list %s: %s", plural, error or type(error).__name__)
                self._listed[plural] = 0

    async def _check(self, plural: str) -> None:
        kind, listed = self._mirror.kinds[plural], 0
        versions: dict[str, int] = {}
        async for page in self._kube.pages(path_of(plural), only_metadata=True, labelSelector=SELECTORS[plural]):
            listed = version_of(page)
            versions |= {item["metadata"]["uid"]: version_of(item) for item in page["items"]}
        for uid in [uid for uid, entry in kind.entries.items() if uid not in versions and entry.version <= listed]:
            self._mirror.lose(plural, uid)
        # A change that was there at the last check has had time enough to arrive.
        if any(kind.watched < version <= self._listed[plural] for version in versions.values()):
            _log.error("the watch on %s has fallen behind", plural)
            self.dead_watches.add(plural)
        else:
            self.dead_watches.discard(plural)
        self._listed[plural] = listed
