"""Requests to the API server as plain JSON, which costs a third of the CPU that the generated models do."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator
from http import HTTPStatus

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from paddlecrew.api.job import GROUP, PLURAL, VERSION
from paddlecrew.api.model import Json

from .metrics import OPEN_REQUESTS, REQUESTS

_TRIES = 6
# After a quiet spell, this many seconds' worth of requests may go at once.
_BURST_SECONDS = 2
_PAGE = 500
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_ROOTS = {
    PLURAL: f"/apis/{GROUP}/{VERSION}",
    "leases": "/apis/coordination.k8s.io/v1",
    "networkpolicies": "/apis/networking.k8s.io/v1",
}


class ApiError(Exception):
    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason


class ForbiddenError(ApiError):
    pass


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    pass


_ERRORS: dict[int, type[ApiError]] = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError}
REQUEST_ERRORS = (ApiError, aiohttp.ClientError, TimeoutError)


def path_of(plural: str, namespace: str = "", name: str = "") -> str:
    root = _ROOTS.get(plural, "/api/v1")
    return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", plural, name]))


class Kube:
    def __init__(self, configuration: Configuration, in_flight: int, per_second: float) -> None:
        self._configuration = configuration
        self._slots = asyncio.Semaphore(in_flight)
        self._gap, self._paid_until = 1 / per_second, 0.0
        self._session = aiohttp.ClientSession(
            # Handshakes are a seventh of a burst's cost. The API server keeps an idle connection for 90 s.
            connector=aiohttp.TCPConnector(ssl=RESTClientObject(configuration).ssl_context, keepalive_timeout=55),
            timeout=aiohttp.ClientTimeout(total=30),
            headers={"User-Agent": "paddlecrew"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: Json | None = None, accept: str = "application/json", **query: str
    ) -> Json:
        with OPEN_REQUESTS.track_inprogress():
            # A request that is told to wait keeps its slot, so that a busy server gets fewer of all kinds.
            async with self._slots:
                for tries_left in reversed(range(_TRIES)):
                    await self._take_turn()
                    response, text = await self._send(method, path, body, accept, query)
                    if response.status != HTTPStatus.TOO_MANY_REQUESTS or not tries_left:
                        break
                    await asyncio.sleep(int(response.headers.get("Retry-After", 1)) * random.uniform(1, 1.5))
        is_json = response.content_type == "application/json"
        answer: Json = json.loads(text) if is_json else {"message": text[:300].decode(errors="replace")}
        if not response.ok:
            kind = _ERRORS.get(response.status, ApiError)
            raise kind(response.status, answer.get("reason", ""), answer.get("message", ""))
        return answer

    async def _send(
        self, method: str, path: str, body: Json | None, accept: str, query: dict[str, str]
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        token = await self._configuration.get_api_key_with_prefix("BearerToken")
        headers = {"Accept": accept} | ({"Authorization": token} if token else {})
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        url = self._configuration.host + path
        try:
            async with self._session.request(method, url, json=body, params=query, headers=headers) as response:
                text = await response.read()
        except REQUEST_ERRORS:
            REQUESTS.labels("none").inc()
            raise
        REQUESTS.labels(response.status).inc()
        return response, text

    async def _take_turn(self) -> None:
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now - _BURST_SECONDS) + self._gap
        if self._paid_until > now:
            await asyncio.sleep(self._paid_until - now)

    async def pages(self, path: str, only_metadata: bool = False, **query: str) -> AsyncIterator[Json]:
        accept, query = _ONLY_METADATA if only_metadata else "application/json", query | {"limit": str(_PAGE)}
        while True:
            page = await self.request("GET", path, None, accept, **query)
            yield page | {"items": page["items"] or []}
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def delete(self, path: str, uid: str, **preconditions: str) -> Json | None:
        """Deletes that very object, and not a later one of its name."""
        options = {"preconditions": {"uid": uid, **preconditions}, "propagationPolicy": "Background"}
        try:
            return await self.request("DELETE", path, options)
        except (ConflictError, NotFoundError):
            return None
