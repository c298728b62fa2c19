"""The kubelet's HTTPS endpoint for logs and exec, and the tests' way to ask for faults."""

import contextlib
import ssl
import sys
import time
from datetime import datetime

from aiohttp import web

from tests.cluster.node.container import Container
from tests.cluster.node.control import Control
from tests.cluster.node.machine import Machine
from tests.cluster.node.streaming import serve_exec


class Server:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._control = machine, Control(machine)

    async def start(self, context: ssl.SSLContext) -> None:
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        app.router.add_route("*", "/exec/{namespace}/{pod}/{container}", self._exec)
        app.router.add_post("/faults/{name:[a-z][a-z_]+}", self._fault)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        for node in self._machine.nodes.values():
            await web.TCPSite(runner, node.address, self._machine.settings.node_port, ssl_context=context).start()

    def _container(self, request: web.Request) -> Container:
        where = request.match_info
        try:
            pod = self._machine.find_pod(where["namespace"], where["pod"])
        except LookupError as error:
            raise web.HTTPNotFound(text=str(error)) from error
        if not pod.context.node.connected.is_set():
            raise web.HTTPInternalServerError(text=f"dial tcp {pod.context.node.address}: i/o timeout")
        return next(container for container in pod.containers if container.name == where["container"])

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        container, query = self._container(request), request.query
        which = f'container "{container.name}" in pod "{request.match_info["pod"]}"'
        if query.get("previous") == "true":
            log, problem = container.previous_log, f"previous terminated {which} not found"
        elif waiting := container.state.get("waiting"):
            log, problem = container.previous_log, f"{which} is waiting to start: {waiting['reason']}"
        else:
            log, problem = container.log, f"{which} is terminated"
        if not log:
            raise web.HTTPBadRequest(text=problem)
        since = time.time() - int(query["sinceSeconds"]) if "sinceSeconds" in query else 0
        if "sinceTime" in query:
            since = datetime.fromisoformat(query["sinceTime"]).timestamp()
        tail = int(query["tailLines"]) if "tailLines" in query else None
        room = int(query.get("limitBytes", sys.maxsize))
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        with contextlib.suppress(ConnectionError, FileNotFoundError):
            await response.prepare(request)
            async for data in log.read(query.get("follow") == "true", tail, since, query.get("timestamps") == "true"):
                await response.write(data[:room])
                if (room := room - len(data)) <= 0:
                    break
        return response

    async def _exec(self, request: web.Request) -> web.StreamResponse:
        container = self._container(request)
        if not container.process:
            raise web.HTTPNotFound(text=f'container not found ("{container.name}")')
        return await serve_exec(request, container.process)

    async def _fault(self, request: web.Request) -> web.StreamResponse:
        try:
            await getattr(self._control, request.match_info["name"])(**await request.json())
        except LookupError as error:
            raise web.HTTPNotFound(text=repr(error)) from error
        return web.Response()
