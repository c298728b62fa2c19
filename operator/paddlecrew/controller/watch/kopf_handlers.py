"""Runs kopf, which watches jobs and pods. With only event handlers, it writes nothing and adds no finalizer."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import kopf
from kubernetes.aio.client.configuration import Configuration

from paddlecrew.api.job import GROUP, PLURAL, VERSION
from paddlecrew.api.model import Json
from paddlecrew.kube.api import path_of
from paddlecrew.names import HELPER_LABEL

from ..api_client import REQUEST_ERRORS, Kube
from .cache import Cache
from .resync import SELECTORS

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
# Its client may still want to read why it ended.
_HELPER_SECONDS = 5


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf would copy each object, for a diff that event handlers never get."""

    def build(self, **_: Any) -> Any:
        return {}


async def watch(
    configuration: Configuration,
    cache: Cache,
    kube: Kube,
    namespaces: Sequence[str],
    take_signals: Callable[[], None],
) -> None:
    registry, logins = kopf.OperatorRegistry(), itertools.count()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        if number := next(logins):
            await asyncio.sleep(_RETRY_SECONDS)
        header = await configuration.get_api_key_with_prefix("BearerToken")
        return kopf.ConnectionInfo(
            server=configuration.host,
            ca_path=configuration.ssl_ca_cert,
            token=header.partition(" ")[2] if header else None,
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            # kopf gives up if it gets the same credentials again, but one 401 does not make a token bad.
            priority=number,
        )

    @kopf.on.event("", "v1", "pods", registry=registry)
    async def pod_changed(event: Any, **_: Any) -> None:
        cache.watched("pods", event)

    # kopf gives each pod a queue of its own, so this handler may take its time.
    @kopf.on.event("", "v1", "pods", labels={HELPER_LABEL: kopf.PRESENT}, registry=registry)
    async def helper_changed(event: Any, **_: Any) -> None:
        pod = event["object"]
        if pod.get("status", {}).get("phase") in ("Succeeded", "Failed") and "deletionTimestamp" not in pod["metadata"]:
            await _remove_helper(kube, pod["metadata"])

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def job_changed(event: Any, **_: Any) -> None:
        cache.watched(PLURAL, event)

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.label_selectors["pods"] = SELECTORS["pods"]
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.watching.chunk_size = 500
    # An idle worker holds on to its last event, and by default for so long that a list of all pods piles up.
    settings.queueing.idle_timeout = 0.05
    # By default kopf gives a watch up after a minute without an API server.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
    # Without an identity kopf names itself after the user, and fails for one that has no passwd entry.
    identity: Any = "paddlecrew"
    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        identity=identity,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    # kopf has just put its own handlers in their place, and would keep the Lease for 5 s while it winds down.
    take_signals()
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(task for task in tasks if task.done()))


async def _remove_helper(kube: Kube, metadata: Json) -> None:
    """A finished pod of `paddlecrew data` has no token to remove itself, and blocks the deletion of its claim."""
    while True:
        await asyncio.sleep(_HELPER_SECONDS)
        try:
            await kube.delete(path_of("pods", metadata["namespace"], metadata["name"]), metadata["uid"])
            return
        except REQUEST_ERRORS as error:
            _log.warning("could not remove a finished helper pod: %r", error)
