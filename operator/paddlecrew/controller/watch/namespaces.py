"""What there is to watch: TrainingJobs, in the namespaces where we have rights. A deleted one takes those along."""

import asyncio
import logging
from collections.abc import Sequence

from paddlecrew.api.job import GROUP, VERSION
from paddlecrew.errors import ForbiddenError
from paddlecrew.kube.api import path_of

from ..api_client import REQUEST_ERRORS, Kube

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2
_LOOK_SECONDS = 15


async def until_jobs_are_served(kube: Kube) -> None:
    """kopf looks for a resource only once, and a CRD is served some time after it was applied."""
    while True:
        try:
            await kube.request("GET", f"/apis/{GROUP}/{VERSION}")
            return
        except REQUEST_ERRORS as error:
            _log.warning("waits for the CRD of TrainingJobs: %r", error)
            await asyncio.sleep(_RETRY_SECONDS)


async def open_namespaces(kube: Kube, namespaces: Sequence[str]) -> list[str]:
    """Waits until there is one, since none would mean the whole cluster."""
    while namespaces:
        if found := await _open_among(kube, namespaces):
            for namespace in sorted(set(namespaces) - set(found)):
                _log.warning("has no rights in namespace %s, and runs no jobs there", namespace)
            return found
        _log.error("cannot list pods in any of the namespaces %s", ", ".join(namespaces))
        await asyncio.sleep(_RETRY_SECONDS)
    return []


async def until_one_opens(kube: Kube, closed: Sequence[str]) -> None:
    """The operator then starts afresh, which is when it waits for a job's pods before it decides about the job."""
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if found := await _open_among(kube, closed):
            _log.warning("has rights in %s now, and restarts to run the jobs there", ", ".join(found))
            return


async def _open_among(kube: Kube, namespaces: Sequence[str]) -> list[str]:
    """Empty if that could not be found out."""
    try:
        verdicts = await asyncio.gather(*(_is_open(kube, namespace) for namespace in namespaces))
    except REQUEST_ERRORS as error:
        _log.warning("could not check its rights: %r", error)
        return []
    return [namespace for namespace, is_open in zip(namespaces, verdicts, strict=True) if is_open]


async def _is_open(kube: Kube, namespace: str) -> bool:
    try:
        await kube.request("GET", path_of("pods", namespace), limit="1")
    except ForbiddenError:
        return False
    return True
