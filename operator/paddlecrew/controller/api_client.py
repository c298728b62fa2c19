"""The operator's requests to the API server, over aiohttp. Plain JSON takes a third of the generated models' CPU."""

import asyncio
import time
from collections.abc import AsyncIterator
from itertools import count

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from paddlecrew.errors import ConflictError, NotFoundError, PaddlecrewError
from paddlecrew.kube.api import Json, content_type, error_of, page_query, parse_answer, retry_pause

from .metrics import OPEN_REQUESTS, REQUESTS

# After a quiet spell, this many seconds' worth of requests may go at once.
_BURST_SECONDS = 2
ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_LIST_OF_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
REQUEST_ERRORS = (PaddlecrewError, aiohttp.ClientError, TimeoutError, asyncio.TimeoutError)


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
                for tries in count(1):
                    await self._take_turn()
                    response, text = await self._send(method, path, body, accept, query)
                    if (pause := retry_pause(response.status, response.headers.get("Retry-After", ""), tries)) is None:
                        break
                    await asyncio.sleep(pause)
        if not response.ok:
            raise error_of(response.status, text)
        return parse_answer(self._configuration.host, text)

    async def _send(
        self, method: str, path: str, body: Json | None, accept: str, query: dict[str, str]
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        token = await self._configuration.get_api_key_with_prefix("BearerToken")
        headers = {"Accept": accept, "Content-Type": content_type(method)} | ({"Authorization": token} if token else {})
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
        accept, page = _LIST_OF_METADATA if only_metadata else "application/json", None
        while asked := page_query(query, page):
            page = await self.request("GET", path, None, accept, **asked)
            yield page | {"items": page["items"] or []}

    async def delete(self, path: str, uid: str, **preconditions: str) -> Json | None:
        """Deletes that very object, and not a later one of its name."""
        options = {"preconditions": {"uid": uid, **preconditions}, "propagationPolicy": "Background"}
        try:
            return await self.request("DELETE", path, options)
        except (ConflictError, NotFoundError):
            return None
