"""What CI can check of queues without their programs. tests/schedulers has the real runs."""

import pytest
from aiohttp import web

from paddlecrew.api.job import TrainingJob
from paddlecrew.controller.pod_status.pending import pending_reason
from paddlecrew.controller.pod_status.termination import termination_of
from paddlecrew.controller.resources.pod_groups import release
from paddlecrew.coordinator.types import Group, Reservations
from tests.jobs import job

JOB = TrainingJob.model_validate(job(scheduling={"gang": "volcano"}) | {"metadata": {"name": "job", "uid": "uid"}})


def test_only_the_jobs_own_former_groups_are_deleted(against):
    wanted, former, foreign = (Group(name, 2, "volcano", "research") for name in ("job-uid-1", "job-uid-0", "other"))
    deleted = []

    async def api(request):
        if request.method == "DELETE":
            deleted.append(request.path)
            return web.json_response({}, status=404 if "workloads" in request.path else 200)
        if request.path == "/apis/kueue.x-k8s.io":
            return web.json_response({"preferredVersion": {"groupVersion": "kueue.x-k8s.io/v9"}})
        assert request.query["labelSelector"] == "paddlecrew.io/job-uid=uid"
        items = [{"metadata": {"name": group.name, "uid": group.name}} for group in (wanted, former)]
        return web.json_response({"metadata": {}, "items": items})

    unwanted = frozenset([former, foreign])
    against(api, lambda kube: release(kube, JOB, Reservations(wanted, unwanted, unwanted)))
    assert deleted == [
        "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups/job-uid-0",
        "/apis/kueue.x-k8s.io/v9/namespaces/default/workloads/job-uid-0",
    ]


@pytest.mark.parametrize(("gates", "reason"), [([{"name": "kueue.x-k8s.io/admission"}], "Queued"), ([], None)])
def test_a_pod_is_queued_for_as_long_as_it_has_kueues_gate(gates, reason):
    pod = {"metadata": {"labels": {}}, "spec": {"schedulingGates": gates}}
    wait = pending_reason(pod, {"PodScheduled": {"status": "False", "reason": "SchedulingGated"}}, None)
    assert (wait and wait.reason) == reason


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("Preempted to accommodate a workload", "Preempted"),
        ("The workload is deactivated due to exceeding the maximum execution time", "Deactivated"),
    ],
)
def test_kueue_stopping_a_pod_is_no_fault_of_the_job(message, reason):
    pod = {"metadata": {"deletionTimestamp": "now"}, "status": {"phase": "Failed"}}
    termination = termination_of(pod, {"TerminationTarget": {"status": "True", "message": message}}, {"exitCode": 143})
    assert (termination.reason, termination.disruption) == (reason, True)
