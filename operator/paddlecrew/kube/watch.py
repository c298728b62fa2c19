"""Keeps a copy of some objects up to date, through dropped connections and restarts of the API server."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from urllib3 import BaseHTTPResponse

from paddlecrew.errors import UnreachableError

from .api import ExpiredError, Json, Query
from .connection import Connection, refusal

_ROUND_SECONDS = 45
_OUTAGE_SECONDS = 300


def watch(
    connection: Connection,
    path: str,
    query: Query | None = None,
    timeout: float | None = None,
    parse: Callable[[Json], Any] = dict,
) -> Iterator[dict[str, Any]]:
    """Yields the objects by UID: at once, and after every change. It ends when `timeout` seconds have passed.

    It is the same dict each time, and an object that has not changed is the same object.
    """
    query, version = query or {}, None
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    objects: dict[str, Any] = {}
    heard_at: float | None = None
    while True:
        try:
            if version is None:
                pages = list(connection.pages(path, query))
                objects.clear()
                objects.update((each["metadata"]["uid"], parse(each)) for page in pages for each in page["items"] or [])
                version, heard_at = pages[-1]["metadata"]["resourceVersion"], time.monotonic()
                yield objects
            if (seconds := min(deadline - time.monotonic(), _ROUND_SECONDS)) <= 0:
                return
            before = version
            for kind, changed in _events(connection, path, query | {"resourceVersion": version}, seconds):
                version, heard_at = changed["metadata"]["resourceVersion"], time.monotonic()
                if kind == "DELETED":
                    objects.pop(changed["metadata"]["uid"], None)
                elif kind != "BOOKMARK":
                    objects[changed["metadata"]["uid"]] = parse(changed)
                if kind != "BOOKMARK":
                    yield objects
            # A proxy that ends each watch at once must not make this spin.
            time.sleep(0.2 if version == before else 0)
            heard_at = time.monotonic()
        except ExpiredError:
            version = None
        except UnreachableError:
            if heard_at is None or time.monotonic() > min(heard_at + _OUTAGE_SECONDS, deadline):
                raise
            time.sleep(1)


def _events(connection: Connection, path: str, query: Query, seconds: float) -> Iterator[tuple[str, Json]]:
    query = query | {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": max(1, round(seconds))}
    with connection.stream("GET", path, None, query, timeout=seconds + 15) as response:
        for line in _lines(response):
            event = json.loads(line)
            if event["type"] == "ERROR":
                raise refusal(event["object"].get("code", 500), json.dumps(event["object"]).encode())
            yield event["type"], event["object"]


def _lines(response: BaseHTTPResponse) -> Iterator[bytes]:
    """Each as it arrives. urllib3's own iterator waits for 64 KiB unless the answer comes in chunks."""
    rest = b""
    while block := response.read1(2**16):
        *lines, rest = (rest + block).split(b"\n")
        yield from lines
    if rest:
        raise ConnectionError("the connection was cut")
