"""Events about one object."""

import asyncio
import time

from tests.cluster.https import Json
from tests.cluster.node.api import Api
from tests.cluster.node.formats import timestamp
from tests.cluster.node.tasks import spawn


class Recorder:
    def __init__(self, api: Api, node: str, subject: Json) -> None:
        self._api, self._node, self._subject = api, node, subject
        self._seen: dict[tuple[str, str, str], tuple[str, int]] = {}
        self._in_order = asyncio.Lock()

    def warn(self, reason: str, message: str, field: str = "") -> None:
        spawn(self._record("Warning", reason, message, field))

    def note(self, reason: str, message: str, field: str = "") -> None:
        spawn(self._record("Normal", reason, message, field))

    async def _record(self, kind: str, reason: str, message: str, field: str) -> None:
        path = f"/api/v1/namespaces/{self._subject.get('namespace', 'default')}/events"
        name, count = self._seen.get((reason, message, field), (f"{self._subject['name']}.{time.time_ns():x}", 0))
        count += 1
        self._seen[reason, message, field] = name, count
        repeat = {"count": count, "lastTimestamp": timestamp()}
        async with self._in_order:
            if count == 1:
                event = {
                    "metadata": {"name": name},
                    "involvedObject": self._subject | {"fieldPath": field},
                    "type": kind,
                    "reason": reason,
                    "message": message,
                    "source": {"component": "kubelet", "host": self._node},
                    "reportingComponent": "kubelet",
                    "reportingInstance": self._node,
                    "firstTimestamp": timestamp(),
                }
                # A namespace that is being deleted takes no Events.
                await self._api.request("POST", path, event | repeat, ignore=(403, 404, 409))
            elif count.bit_count() == 1:  # Retries are far quicker here than a kubelet's, so repeats thin out.
                await self._api.request("PATCH", f"{path}/{name}", repeat, ignore=(404,))
