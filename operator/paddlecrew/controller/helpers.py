"""Removes finished helper pods of `paddlecrew data`. They have no token to do it, and block their claim's deletion."""

import asyncio
import logging

from paddlecrew.names import HELPER_LABEL

from .kube import REQUEST_ERRORS, Kube, path_of

_log = logging.getLogger(__name__)
_SECONDS = 15
_FINISHED = {"labelSelector": HELPER_LABEL, "fieldSelector": "status.phase!=Pending,status.phase!=Running"}


async def sweep_helpers(kube: Kube, namespace: str) -> None:
    while True:
        await asyncio.sleep(_SECONDS)
        try:
            async for page in kube.pages(path_of("pods", namespace), True, **_FINISHED):
                for pod in (item["metadata"] for item in page["items"]):
                    await kube.delete(path_of("pods", pod["namespace"], pod["name"]), pod["uid"])
        except REQUEST_ERRORS as error:
            _log.warning("could not remove finished helper pods: %s", error or type(error).__name__)
