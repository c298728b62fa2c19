"""The HTTP endpoint that agents report to."""

import asyncio
import resource
import time
from weakref import WeakValueDictionary

from aiohttp import web

from paddlecrew.protocol.messages import PACE_HEADER, PATH, USAGE_PATH, Envelope

from . import report_limits
from .host import Caller, NotYetError
from .manager import Runtime
from .rank_usage import usage_of_ranks
from .reconciler import REST_PER_SECOND_OF_WORK, Reconciler

# For the large reports of one namespace.
_READS_AT_ONCE, _READ_SECONDS = 4, 5


class _Endpoint:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._usage_turn, self._usage_due = asyncio.Lock(), 0.0
        self._reads: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def report(self, request: web.Request) -> web.Response:
        try:
            caller = await self._identify(request)
            reconciler, envelope, weight = self._admit(caller, await self._read(request, caller.namespace))
        except NotYetError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        orders = await reconciler.mailbox.exchange(caller.worker, envelope, weight)
        headers = {PACE_HEADER: self._runtime.pace().encode()}
        return web.Response(status=200 if orders else 204, body=orders.encoded if orders else None, headers=headers)

    async def usage(self, request: web.Request) -> web.Response:
        try:
            reconciler = self._reconciler_of(await self._identify(request))
        except NotYetError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        async with self._usage_turn:
            # A large job's answer takes a while, and any rank can ask in a loop. This leaves time for deciding.
            await asyncio.sleep(self._usage_due - time.monotonic())
            began = time.thread_time()
            response = web.json_response(usage_of_ranks(reconciler))
            self._usage_due = time.monotonic() + REST_PER_SECOND_OF_WORK * (time.thread_time() - began)
        return response

    async def _identify(self, request: web.Request) -> Caller:
        if self._runtime.paused:
            # After any error an agent connects anew, and the Service then gives it an operator that is ready.
            raise NotYetError("this operator cannot reach the API server")
        caller = await self._runtime.host.identify(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if not caller:
            raise web.HTTPUnauthorized(text="the token is not that of a TrainingJob's pod")
        return caller

    def _reconciler_of(self, caller: Caller) -> Reconciler:
        reconciler = self._runtime.jobs.get(caller.job_key)
        if not reconciler or not reconciler.job or caller.worker not in reconciler.workers:
            raise NotYetError("the pod's job is not known")
        return reconciler

    async def _read(self, request: web.Request, namespace: str) -> bytes:
        # Not request.read(), which would keep the body for as long as the report is held.
        size = request.content_length
        if not size:
            raise web.HTTPLengthRequired
        if size <= report_limits.LIGHT:
            return await request.content.readexactly(size)
        if size > report_limits.LARGEST_REPORT:
            raise web.HTTPRequestEntityTooLarge(report_limits.LARGEST_REPORT, size)
        async with self._reads.setdefault(namespace, asyncio.Semaphore(_READS_AT_ONCE)):
            try:
                return await asyncio.wait_for(request.content.readexactly(size), _READ_SECONDS)
            except asyncio.TimeoutError:
                raise web.HTTPRequestTimeout from None

    def _admit(self, caller: Caller, body: bytes) -> tuple[Reconciler, Envelope, int]:
        """Also returns what the report takes of its namespace's share."""
        reconciler = self._reconciler_of(caller)
        envelope, weight = report_limits.parse(body), report_limits.weight_of(body)
        if weight <= report_limits.LIGHT:
            return reconciler, envelope, 0
        taken = self._runtime.weight_in(caller.namespace) - reconciler.mailbox.weights.get(caller.worker, 0)
        has_room = taken + weight <= report_limits.SHARE
        return reconciler, report_limits.trim(envelope, has_room), weight if has_room else 0


async def serve(runtime: Runtime, address: str, port: int, *routes: web.RouteDef) -> web.AppRunner:
    # Each agent holds a connection, and containerd's soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    app, endpoint = web.Application(), _Endpoint(runtime)
    app.add_routes([web.post(PATH, endpoint.report), web.get(USAGE_PATH, endpoint.usage), *routes])
    # An agent hangs up on its poll when it has news, or dies.
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1, auto_decompress=False)
    await runner.setup()
    await web.TCPSite(runner, address, port, backlog=4096).start()
    return runner
