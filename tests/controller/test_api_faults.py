import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web

from paddlecrew.api.job import PLURAL
from paddlecrew.api.status import JobStatus
from paddlecrew.controller import api_client as kube_module
from paddlecrew.controller.host import ClusterHost
from paddlecrew.controller.watch import namespaces as scope
from paddlecrew.controller.watch import resync as resync_module
from paddlecrew.controller.watch.resync import Resync
from paddlecrew.coordinator.types import BlockedJob, Decision, Group, Worker
from paddlecrew.errors import PaddlecrewError
from paddlecrew.manifests import labels
from paddlecrew.manifests.pods import ClusterDefaults
from paddlecrew.protocol.messages import Envelope, Report
from paddlecrew.runtime.host import StaleJobError
from tests.jobs import job


def stored_job(version, **spec):
    return job(**spec) | {"metadata": {"name": "job", "namespace": "a", "uid": "u", "resourceVersion": str(version)}}


def pod(version, namespace="a", uid="p", **metadata):
    marks = {labels.JOB_UID: "u", labels.ROLE: "trainer", labels.INDEX: "0", labels.ATTEMPT: "0"}
    basics = {"name": "pod", "namespace": namespace, "uid": uid, "resourceVersion": str(version), "labels": marks}
    owned = {"creationTimestamp": "2027-01-01T00:00:00Z", "ownerReferences": [{"uid": "u"}]}
    return {"metadata": basics | owned | metadata, "spec": {"containers": []}}


def host_with_a_job(kube):
    host = ClusterHost(kube, ClusterDefaults())
    host.cache.watched(PLURAL, {"type": "ADDED", "object": stored_job(1)})
    return host, host.runtime.jobs["a/u"]


async def unused(request):
    raise AssertionError(request)


def test_429_is_waited_out_a_few_times(against):
    asked = []

    async def busy(request):
        asked.append(request.path)
        if request.path == "/eases" and len(asked) == 3:
            return web.json_response({"ok": True})
        return web.Response(status=429, text="Too many requests", headers={"Retry-After": "0"})

    assert against(busy, lambda kube: kube.request("GET", "/eases")) == {"ok": True}
    with pytest.raises(PaddlecrewError, match="Too many"):
        against(busy, lambda kube: kube.request("GET", "/stays"))
    assert asked.count("/stays") == 6


def test_requests_beyond_the_burst_are_spaced_by_the_rate(against, monkeypatch):
    pauses = []

    async def pause(seconds):
        pauses.append(round(seconds, 6))

    async def scenario(kube):
        monkeypatch.setattr(kube_module, "time", SimpleNamespace(monotonic=lambda: 100.0))
        monkeypatch.setattr(kube_module, "asyncio", SimpleNamespace(sleep=pause))
        monkeypatch.setattr(kube_module, "_BURST_SECONDS", 0.01)
        for _ in range(13):
            await kube.request("GET", "/")

    async def answer(_):
        return web.json_response({})

    against(answer, scenario)
    assert [each for each in pauses if each] == [0.001, 0.002, 0.003]


@pytest.mark.parametrize("exists", [True, False])
def test_a_conflict_stores_nothing_and_reads_the_job_again(against, exists):
    async def changed(request):
        if request.method == "PUT":
            assert (await request.json())["metadata"]["resourceVersion"] == "1"
            return web.json_response({}, status=409)
        return web.json_response(stored_job(2, suspend=True), status=200 if exists else 404)

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        with pytest.raises(StaleJobError):
            await host.store_status(reconciler.job, JobStatus(phase="Succeeded"))
        return [(each.job.spec.suspend, each.job.status.phase) for each in host.runtime.jobs.values()]

    assert against(changed, scenario) == [(True, "Pending")] * exists


def lists(pods):
    async def handler(request):
        if not request.path.endswith("pods"):
            return web.json_response({"metadata": {"resourceVersion": "50"}, "items": [stored_job(1)]})
        last = "continue" in request.query
        metadata = {"resourceVersion": "50", "continue": "" if last else "more"}
        return web.json_response({"metadata": metadata, "items": pods if last else None})

    return handler


@pytest.mark.parametrize(("version", "listed", "gone"), [(9, [], True), (9, [pod(9)], False), (51, [], False)])
def test_a_deletion_that_the_watch_missed_is_found_but_a_pod_newer_than_the_list_is_kept(
    against, version, listed, gone
):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see("pods", pod(version))
        await Resync(kube, host.cache).check()
        return reconciler.workers["pod"].gone

    assert against(lists(listed), scenario) == gone


def test_a_watch_is_dead_when_a_change_has_not_come_by_the_next_check(against):
    async def scenario(kube):
        host, _ = host_with_a_job(kube)
        resync, verdicts = Resync(kube, host.cache), []
        for check in range(3):
            if check == 2:
                host.cache.watched("pods", {"type": "ADDED", "object": pod(9)})
            await resync.check()
            verdicts.append(set(host.cache.dead_watches))
        return verdicts

    assert against(lists([pod(9)]), scenario) == [set(), {"pods"}, set()]


def test_a_pod_whose_label_went_and_came_back_is_no_sign_of_a_dead_watch(against):
    async def scenario(kube):
        host, _ = host_with_a_job(kube)
        for kind, version in (("DELETED", 8), ("ADDED", 9)):
            host.cache.watched("pods", {"type": kind, "object": pod(version)})
        resync = Resync(kube, host.cache)
        for _ in range(3):
            await resync.check()
        return host.cache.dead_watches

    assert against(lists([pod(9)]), scenario) == set()


def test_catching_up_outlasts_a_failed_list_and_waits_for_every_pod(against, monkeypatch):
    monkeypatch.setattr(resync_module, "_RETRY_SECONDS", 0)
    failures, listed = [503], asyncio.Event()

    async def flaky(request):
        if failures:
            return web.json_response({}, status=failures.pop())
        if "continue" in request.query:
            listed.set()
        return await lists([pod(9)])(request)

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)

        async def slow_watch():
            await listed.wait()
            await asyncio.sleep(0.1)
            host.cache.watched("pods", {"type": None, "object": pod(9)})

        watch = asyncio.create_task(slow_watch())
        await Resync(kube, host.cache).catch_up()
        watch.cancel()
        return list(reconciler.workers)

    assert against(flaky, scenario) == ["pod"]


def test_a_namespace_without_rights_is_left_out_until_they_return(against, monkeypatch):
    for name in ("_RETRY_SECONDS", "_LOOK_SECONDS"):
        monkeypatch.setattr(scope, name, 0)
    codes = {"a": [403, 200], "b": [403, 403, 403, 500, 200]}

    async def answer(request):
        return web.json_response({}, status=codes[request.path.split("/")[-2]].pop(0))

    async def scenario(kube):
        found = await scope.open_namespaces(kube, ["a", "b"])
        await scope.until_one_opens(kube, ["b"])
        return found, await scope.open_namespaces(kube, [])

    assert (against(answer, scenario), codes) == ((["a"], []), {"a": [], "b": []})


def test_a_deleted_job_is_no_rival_while_its_pods_linger(against):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        blocked = BlockedJob("a/u", (0, 0, "job"), 0, frozenset(["cpu"]), frozenset(["cpu"]))
        await reconciler._carry_out(reconciler.job, Decision(reconciler.job.status, blocked=blocked))
        before = len(list(reconciler.rivals()))
        host.cache.lose(PLURAL, "u")
        host.cache.see("pods", pod(9, deletionTimestamp="2027-01-01T00:00:00Z"))
        return before, len(list(reconciler.rivals()))

    assert against(unused, scenario) == (1, 0)


@pytest.mark.parametrize(("attempt", "waits"), [(0, False), (1, True)])
def test_kueues_label_refuses_a_new_elastic_job_but_does_not_end_one_under_way(against, attempt, waits):
    async def accepts(_):
        return web.json_response({})

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see(PLURAL, stored_job(2, trainer={"replicas": 2, "minReplicas": 1}))
        reconciler.job.status.attempt = attempt
        return await host.create(reconciler.job, [Worker("w", "trainer", 0, 0, "", group=Group("g", 2, "none", "q"))])

    obstacle = against(accepts, scenario)
    assert (obstacle.reason, obstacle.retry) == ("InvalidSpec", waits)


def test_late_answers_undo_neither_a_change_nor_a_deletion(against):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see(PLURAL, stored_job(10, suspend=True))
        host.cache.see(PLURAL, stored_job(9))
        host.cache.watched("pods", {"type": "DELETED", "object": pod(12)})
        host.cache.see("pods", pod(11))
        return reconciler.job.spec.suspend, reconciler.workers["pod"].gone

    assert against(unused, scenario) == (True, True)


@pytest.mark.parametrize("stranger", [pod(5, namespace="b"), pod(5, ownerReferences=[])])
def test_a_pod_with_copied_labels_is_no_member(against, stranger):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see("pods", stranger)
        return reconciler.workers

    assert against(unused, scenario) == {}


def test_the_reports_of_a_finished_jobs_ended_pods_are_let_go(against):
    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        for name, phase in (("ended", "Failed"), ("alive", "Running")):
            host.cache.see("pods", pod(5, uid=name, name=name) | {"status": {"phase": phase}})
            await reconciler.mailbox.exchange(name, Envelope(Report(), 1, 0, hold=0), weight=7)
        reconciler.job.status.phase = "Failed"
        await reconciler._carry_out(reconciler.job, Decision(reconciler.job.status))
        return list(reconciler.mailbox.received), host.runtime.weight_in("a")

    assert against(unused, scenario) == (["alive"], 7)
