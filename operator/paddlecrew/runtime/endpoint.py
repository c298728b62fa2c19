"""The HTTP endpoint that agents report to."""

import resource

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from paddlecrew.inpod.protocol import PACE_HEADER, PATH, Envelope

from .host import NotYetError
from .jobs import Runtime

# 256 ranks, each with its last lines and a stack.
_MAX_REPORT_BYTES = 2**24
_envelope = TypeAdapter(Envelope)


async def serve(runtime: Runtime, address: str, port: int, *routes: web.RouteDef) -> web.AppRunner:
    async def report(request: web.Request) -> web.Response:
        try:
            caller = await runtime.host.identify(request.headers.get("Authorization", "").removeprefix("Bearer "))
        except NotYetError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        if not caller:
            raise web.HTTPUnauthorized(text="the token is not that of a TrainingJob's pod")
        try:
            envelope = _envelope.validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        reconciler = runtime.jobs.get(caller.job_key)
        if not reconciler or not reconciler.job or caller.worker not in reconciler.workers:
            raise web.HTTPServiceUnavailable(text="the pod's job is not known")
        orders = await reconciler.mailbox.exchange(caller.worker, envelope)
        headers = {PACE_HEADER: runtime.pace().encode()}
        return web.Response(status=200 if orders else 204, body=orders.encoded if orders else None, headers=headers)

    # Each agent holds a connection, and containerd's soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    app = web.Application(client_max_size=_MAX_REPORT_BYTES)
    app.add_routes([web.post(PATH, report), *routes])
    # An agent hangs up on its poll when it has news, or dies.
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, address, port, backlog=4096).start()
    return runner
