"""The label by which the Service finds the Lease's holder."""

import asyncio

import looptime
from aiohttp import web

from paddlecrew.controller import leader_election
from paddlecrew.controller.leader_election import LEADER, LeaderLabel


def test_the_holder_moves_the_label_after_a_refusal_too_and_steps_down_once_it_is_being_deleted(against, monkeypatch):
    monkeypatch.setattr(leader_election, "_RELABEL_SECONDS", 0)
    pods = {"dead": {"labels": {LEADER: "true"}}, "ours": {"labels": {}}}
    renewed, refusals, patched = asyncio.Event(), [500], []

    async def api(request):
        renewed.set()
        if request.method == "GET":
            items = [{"metadata": pod | {"name": name}} for name, pod in pods.items() if pod["labels"].get(LEADER)]
            return web.json_response({"metadata": {}, "items": items})
        if refusals:
            return web.json_response({}, status=refusals.pop())
        name = request.path.rpartition("/")[2]
        pods[name] |= (await request.json())["metadata"]
        patched.append((name, pods[name]["labels"][LEADER]))
        return web.json_response({"metadata": pods[name]})

    async def scenario(kube):
        leader_label = LeaderLabel(kube, "home", "ours")
        renewed.set()
        async with asyncio.timeout(60):
            keeping = asyncio.create_task(leader_label.keep(renewed))
            await leader_label.is_set.wait()
            assert not keeping.done()
            pods["ours"]["deletionTimestamp"] = "now"
            while not keeping.done():
                renewed.set()
                await asyncio.sleep(0.01)
            await keeping

    against(api, scenario)
    assert patched == [("dead", None), ("ours", "true")]


def test_a_label_that_is_set_is_checked_only_now_and_then_and_never_without_a_fresh_renewal():
    looks = []

    class CountedLabel(LeaderLabel):
        async def _move_label(self):
            looks.append(round(asyncio.get_running_loop().time()))
            return {}

    async def scenario():
        renewed = asyncio.Event()
        keeping = asyncio.create_task(CountedLabel(None, "home", "ours").keep(renewed))
        for _ in range(10):
            renewed.set()
            await asyncio.sleep(3)
        await asyncio.sleep(100)
        keeping.cancel()

    with asyncio.Runner(loop_factory=looptime.new_event_loop) as runner:
        runner.run(scenario())
    assert looks == [0, 12, 24]
