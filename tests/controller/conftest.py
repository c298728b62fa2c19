"""An API server that says what a test tells it to, for answers that a real one gives only under stress."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client.configuration import Configuration

from paddlecrew.controller.api_client import Kube


@asynccontextmanager
async def _kube(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app, host="127.0.0.1") as server:
        kube = Kube(Configuration(host=str(server.make_url(""))), in_flight=4, per_second=1000)
        try:
            yield kube
        finally:
            await kube.close()


@pytest.fixture
def against():
    def against(handler, scenario):
        async def run():
            async with _kube(handler) as kube:
                return await scenario(kube)

        return asyncio.run(run())

    return against
