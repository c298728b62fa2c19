"""The label by which the Service finds the Lease's holder."""

import asyncio

from aiohttp import web

from paddlecrew.controller.leader_election import LEADER, LeaderLabel


def test_the_holder_moves_the_label_after_a_refusal_too_and_steps_down_once_its_pod_is_being_deleted(against):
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
            await keeping

    against(api, scenario)
    assert patched == [("dead", None), ("ours", "true")]
