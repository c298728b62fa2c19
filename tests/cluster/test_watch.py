import asyncio
import json

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.cluster.node.api import Api


def item(uid, version):
    return {"metadata": {"uid": uid, "resourceVersion": version}}


def test_a_watch_resumes_after_a_break_and_finds_deletions_after_a_410():
    answers = [
        (200, {"metadata": {"resourceVersion": "1"}, "items": [item("a", "1")]}),
        (200, {"type": "ADDED", "object": item("b", "2")}),
        (503, {}),
        (200, {"type": "ERROR", "object": {"code": 410}}),
        (200, {"metadata": {"resourceVersion": "9"}, "items": [item("b", "2")]}),
    ]
    versions, seen = [], []

    async def watch_until_the_answers_run_out():
        done = asyncio.Event()

        async def answer(request):
            versions.append(request.query.get("resourceVersion"))
            if not answers:
                done.set()
                await asyncio.Future()
            status, body = answers.pop(0)
            return web.Response(status=status, text=json.dumps(body) + "\n")

        def note(item, gone):
            seen.append((item["metadata"]["uid"], gone))

        app = web.Application()
        app.router.add_get("/things", answer)
        async with Server(app) as server, aiohttp.ClientSession(server.make_url("")) as session:
            watching = asyncio.create_task(Api(session).watch("/things", note))
            await done.wait()
            watching.cancel()

    asyncio.run(watch_until_the_answers_run_out())
    assert versions == [None, "1", "2", "2", None, "9"]
    assert seen == [("a", False), ("b", False), ("a", True), ("b", False)]
