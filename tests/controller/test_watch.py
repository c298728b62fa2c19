"""The real kopf, against answers that an API server gives only now and then."""

import asyncio
import json

from aiohttp import web

from paddlecrew.controller.watch import kopf_handlers, namespaces
from paddlecrew.controller.watch.resync import Resync
from paddlecrew.names import HELPER_LABEL
from tests.controller.test_api_faults import host_with_a_job, pod, stored_job


def served(*kinds):
    alike = {"singularName": "", "namespaced": True, "verbs": ["list", "watch"]}
    return {"resources": [{"name": f"{kind.lower()}s", "kind": kind, **alike} for kind in kinds]}


VERSION = {"version": "v1"}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/api/v1": served("Pod", "Namespace"),
    "/apis": {"groups": [{"name": "paddlecrew.io", "versions": [VERSION], "preferredVersion": VERSION}]},
    "/apis/paddlecrew.io/v1": served("TrainingJob"),
}


class Server:
    """Each watch on pods ends with the next of `mishaps`, after which the list has the next of `lists`."""

    def __init__(self, lists, mishaps=()):
        self.lists, self.mishaps, self.deleted = list(lists), list(mishaps), []

    async def answer(self, request):
        of_pods = request.path.endswith("/pods")
        if request.path in DISCOVERY:
            return web.json_response(DISCOVERY[request.path])
        if request.method == "DELETE":
            self.deleted.append((await request.json())["preconditions"]["uid"])
            return web.json_response({}, status=503 if len(self.deleted) == 1 else 200)
        if "watch" not in request.query:
            items = self.lists[0] if of_pods else [stored_job(1)]
            return web.json_response({"metadata": {"resourceVersion": "50"}, "items": items})
        if not (of_pods and self.mishaps):
            await asyncio.sleep(0.1)
            return web.Response()
        self.lists.pop(0)
        return self.mishaps.pop(0)


async def watching(kube, host, until):
    watch = asyncio.create_task(kopf_handlers.watch(kube._configuration, host.cache, kube, [], lambda: None))
    async with asyncio.timeout(60):
        while not until():
            assert not watch.done(), watch.result()
            await asyncio.sleep(0.01)


def gone():
    return web.Response(text=json.dumps({"type": "ERROR", "object": {"code": 410}}) + "\n")


def test_after_a_410_the_list_brings_what_is_new_and_the_resync_what_is_gone(against):
    server = Server([[pod(5, uid="old", name="old")], [pod(9, uid="new", name="new")]], [gone()])

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        await watching(kube, host, lambda: len(reconciler.workers) == 2)
        await Resync(kube, host.cache).check()
        return {name: worker.gone for name, worker in reconciler.workers.items()}

    assert against(server.answer, scenario) == {"old": True, "new": False}


def test_a_watch_outlasts_a_401_for_a_token_that_is_good(against, monkeypatch):
    monkeypatch.setattr(kopf_handlers, "_RETRY_SECONDS", 0)
    server = Server([[], [], [pod(9)]], [web.json_response({}, status=401), gone()])

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        await watching(kube, host, lambda: reconciler.workers)
        return list(reconciler.workers)

    assert against(server.answer, scenario) == ["pod"]


def test_only_a_finished_helper_is_removed_and_a_failed_removal_is_repeated(against, monkeypatch):
    monkeypatch.setattr(kopf_handlers, "_HELPER_SECONDS", 0)
    marks = {HELPER_LABEL: "data"}
    pods = [
        pod(5, uid="a job's") | {"status": {"phase": "Succeeded"}},
        pod(6, uid="busy", labels=marks) | {"status": {"phase": "Running"}},
        pod(7, uid="done", labels=marks) | {"status": {"phase": "Succeeded"}},
    ]
    server = Server([pods])
    against(server.answer, lambda kube: watching(kube, host_with_a_job(kube)[0], lambda: len(server.deleted) > 1))
    assert server.deleted == ["done", "done"]


def test_the_operator_waits_until_its_crd_is_served(against, monkeypatch):
    monkeypatch.setattr(namespaces, "_RETRY_SECONDS", 0)
    codes = [404, 503, 200]

    async def answer(_):
        return web.json_response({}, status=codes.pop(0))

    against(answer, namespaces.until_jobs_are_served)
    assert codes == []
