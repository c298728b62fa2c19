import pytest
from aiohttp import web

from paddlecrew.api.job import PLURAL
from paddlecrew.coordinator.types import Worker
from tests.controller.test_api_faults import host_with_a_job, pod, stored_job

WORKERS = [Worker("pod", "trainer", 0, 0, "")]


def quota_full_of(plural, posted):
    async def answer(request):
        posted.append(request.path.rpartition("/")[2])
        if posted[-1] == plural:
            return web.json_response({"message": "x is forbidden: exceeded quota: team"}, status=403)
        return web.json_response(pod(5))

    return answer


def test_a_blocked_job_posts_its_config_map_again_only_when_it_has_changed(against):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        for version, image in enumerate(["a", "a", "b"], 2):
            host.cache.see(PLURAL, stored_job(version, image=image))
            assert (await host.create(reconciler.job, WORKERS)).reason == "QuotaExceeded"

    posted = []
    against(quota_full_of("pods", posted), scenario)
    assert posted == ["configmaps", "pods", "pods", "configmaps", "pods"]


@pytest.mark.parametrize(("has_run", "reason"), [(False, "QuotaExceeded"), (True, None)])
def test_a_full_quota_of_config_maps_keeps_no_job_from_replacing_a_pod(against, has_run, reason):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        if has_run:
            reconciler.job.status.gang.revision = reconciler.job.spec.revision
        return await host.create(reconciler.job, WORKERS)

    obstacle = against(quota_full_of("configmaps", []), scenario)
    assert (obstacle and obstacle.reason) == reason


def test_the_server_is_not_asked_to_send_the_agent_back(against):
    asked = {}

    async def answer(request):
        asked[request.path.rpartition("/")[2]] = "as=PartialObjectMetadata;" in request.headers["Accept"]
        return web.json_response(pod(5))

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        return await host.create(reconciler.job, WORKERS)

    assert (against(answer, scenario), asked) == (None, {"configmaps": True, "pods": False})


@pytest.mark.parametrize(("mode", "tied"), [("ReadWriteMany", False), ("ReadWriteOnce", True)])
def test_a_spare_prefers_another_node_unless_only_one_can_mount_the_claim(against, mode, tied):
    posted = []

    async def answer(request):
        if request.method == "GET":
            return web.json_response({"spec": {"accessModes": [mode]}})
        posted.append(await request.json())
        return web.json_response(pod(5))

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see(PLURAL, stored_job(2, trainer={"spares": 1}, volume={}))
        return await host.create(reconciler.job, [Worker("spare", "trainer", 1, 0, "", apart=True)])

    assert against(answer, scenario) is None
    affinity = posted[-1]["spec"]["affinity"]
    assert list(affinity["podAntiAffinity"]) == ["preferredDuringSchedulingIgnoredDuringExecution"]
    assert ("podAffinity" in affinity) == tied
