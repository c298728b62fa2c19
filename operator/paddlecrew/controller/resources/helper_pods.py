"""Removes finished helper pods of `paddlecrew data`. They have no token to do it, and block their claim's deletion."""

import asyncio
import logging

from paddlecrew.api.model import Json
from paddlecrew.kube.api import path_of
from paddlecrew.names import HELPER_LABEL

from ..api_client import REQUEST_ERRORS, Kube

_log = logging.getLogger(__name__)
# Its client may still want to read why it ended.
_SECONDS = 5


class HelperPodCleaner:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._removals: dict[str, asyncio.Task[None]] = {}

    def see(self, pod: Json) -> None:
        metadata, uid = pod["metadata"], pod["metadata"]["uid"]
        if HELPER_LABEL not in metadata.get("labels", {}) or "deletionTimestamp" in metadata or uid in self._removals:
            return
        if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            path = path_of("pods", metadata["namespace"], metadata["name"])
            self._removals[uid] = asyncio.create_task(self._remove(path, uid))

    async def _remove(self, path: str, uid: str) -> None:
        while uid in self._removals:
            await asyncio.sleep(_SECONDS)
            try:
                await self._kube.delete(path, uid)
                del self._removals[uid]
            except REQUEST_ERRORS as error:
                _log.warning("could not remove a finished helper pod: %r", error)
