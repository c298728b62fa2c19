"""Requests and watches that outlast errors and restarts of the API server."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable

import aiohttp

from tests.cluster.https import Json, StatusError, content_type

RETRY_SECONDS = 0.2
NETWORK_ERRORS = (aiohttp.ClientError, OSError)
Handler = Callable[[Json, bool], None]  # The object, and whether it is gone.


class Api:
    def __init__(self, session: aiohttp.ClientSession, connected: asyncio.Event | None = None) -> None:
        self._session, self._connected = session, connected

    async def request(self, method: str, path: str, body: Json | None = None, ignore: tuple[int, ...] = ()) -> Json:
        """Returns {} for an ignored status, and holds the request while the node is cut off."""
        while True:
            if self._connected:
                await self._connected.wait()
            try:
                async with self._session.request(method, path, json=body, headers=content_type(method)) as response:
                    status, text = response.status, await response.text()
            except NETWORK_ERRORS:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if status < 400:
                return dict(json.loads(text))
            if status in ignore:
                return {}
            if status < 500 and status != 429:
                raise StatusError(status, text)
            logging.warning("%s %s: %s", method, path, text)
            await asyncio.sleep(RETRY_SECONDS)

    async def watch(self, path: str, handle: Handler, selector: str = "") -> None:
        known: dict[str, Json] = {}

        def deliver(item: Json, gone: bool) -> None:
            known[item["metadata"]["uid"]] = item
            if gone:
                del known[item["metadata"]["uid"]]
            handle(item, gone)

        while True:
            listing = await self.request("GET", f"{path}?fieldSelector={selector}")
            # A list does not say what was deleted since the last one.
            for uid in known.keys() - {item["metadata"]["uid"] for item in listing["items"]}:
                deliver(known[uid], True)
            for item in listing["items"]:
                deliver(item, False)
            async for event in self._events(path, selector, listing["metadata"]["resourceVersion"]):
                deliver(event["object"], event["type"] == "DELETED")

    async def _events(self, path: str, selector: str, version: str) -> AsyncIterator[Json]:
        """Resumes after every break, and ends only when the server refuses to go on from `version`."""
        while True:
            query = {"watch": "1", "fieldSelector": selector, "resourceVersion": version}
            try:
                async with self._session.get(path, params=query) as response:
                    if response.status == 410:
                        return
                    response.raise_for_status()
                    rest = b""
                    async for chunk in response.content.iter_any():
                        *lines, rest = (rest + chunk).split(b"\n")
                        for event in map(json.loads, lines):
                            if event["type"] == "ERROR":
                                return
                            version = event["object"]["metadata"]["resourceVersion"]
                            yield event
            except NETWORK_ERRORS:
                await asyncio.sleep(RETRY_SECONDS)
