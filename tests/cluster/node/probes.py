"""Probes, which go only to the pod's own address."""

import asyncio
import contextlib
import itertools
import subprocess
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiohttp

from tests.cluster.https import Json
from tests.cluster.node.process import Process

EAGER_SECONDS = 0.1


def port_number(port: int | str, containers: list[Json]) -> int | None:
    if isinstance(port, int):
        return port
    declared = (entry for container in containers for entry in container.get("ports", []))
    return next((entry["containerPort"] for entry in declared if entry.get("name") == port), None)


@dataclass(frozen=True)
class Prober:
    process: Process
    container: Json
    address: str
    awake: asyncio.Event

    async def verdicts(self, probe: Json, eager: bool) -> AsyncIterator[tuple[bool | None, str | None]]:
        """Yields, for each try, the verdict (None until a threshold is met) and what went wrong.

        An eager probe also tries between periods until its first success. Those failures do not count.
        """
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        streak, passing = 0, False
        for attempt in itertools.count():
            due = time.monotonic() + probe["periodSeconds"]
            problem = await self._try(probe)
            while problem is not None and eager and time.monotonic() < due:
                await asyncio.sleep(EAGER_SECONDS if attempt == 0 else 2 * EAGER_SECONDS)
                problem = await self._try(probe)
            streak = streak + 1 if passing == (problem is None) else 1
            passing = problem is None
            eager = eager and not passing
            yield passing if streak >= probe["successThreshold" if passing else "failureThreshold"] else None, problem
            await asyncio.sleep(due - time.monotonic())

    async def _try(self, probe: Json) -> str | None:
        await self.awake.wait()
        try:
            async with asyncio.timeout(probe["timeoutSeconds"]):
                return await self._act(probe)
        except TimeoutError:
            return f"timed out after {probe['timeoutSeconds']}s"

    async def _act(self, action: Json) -> str | None:
        """Returns what went wrong, or None."""
        if "exec" in action:
            return await self._execute(action["exec"]["command"])
        target = action.get("httpGet") or action.get("tcpSocket")
        if not target:
            return "the process node has no gRPC probes"
        port = port_number(target["port"], [self.container])
        if not port:
            return f"port {target['port']} not found"
        try:
            if "httpGet" in action:
                return await self._get(target, port)
            _, writer = await asyncio.open_connection(self.address, port)
            writer.close()
        except (OSError, aiohttp.ClientError) as error:
            return f"dial tcp {self.address}:{port}: {error}"
        return None

    async def _get(self, target: Json, port: int) -> str | None:
        url = f"{target['scheme'].lower()}://{self.address}:{port}/{target.get('path', '').lstrip('/')}"
        headers = {header["name"]: header["value"] for header in target.get("httpHeaders", [])}
        async with (
            aiohttp.ClientSession() as session,
            session.get(url, headers=headers, ssl=False, allow_redirects=False) as response,
        ):
            await response.read()
            return None if response.status < 400 else f"HTTP probe failed with statuscode: {response.status}"

    async def _execute(self, command: list[str]) -> str | None:
        child = await self.process.execute(command, subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
        try:
            output, _ = await child.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.terminate()
        return output[:1024].decode(errors="replace") if child.returncode else None
