"""Statuses and Events in the shapes of the kubelet's source, which the process node never gives."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from paddlecrew.controller.pod_status.worker import worker_of
from paddlecrew.controller.watch import pod_events
from tests.controller.test_api_faults import host_with_a_job, pod

CREATING = {"waiting": {"reason": "ContainerCreating"}}
INIT = [{"name": "proxy", "restartPolicy": "Always"}, {"name": "fetch"}]


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


def worker(phase, main, **init):
    status = {
        "phase": phase,
        "containerStatuses": [{"name": "main", "image": "mine"} | main],
        "initContainerStatuses": [{"name": name, "state": state} for name, state in init.items()],
    }
    return worker_of(pod(1) | {"spec": {"nodeName": "node", "initContainers": INIT}, "status": status})


@pytest.mark.parametrize("state", [CREATING, {"running": {}}])
def test_a_container_that_the_runtime_lost_is_the_nodes_fault(state):
    termination = worker("Failed", {"state": state, "lastState": ended(137, "ContainerStatusUnknown")}).termination
    assert (termination.reason, termination.disruption) == ("NodeLost", True)


def test_a_sidecar_that_was_killed_is_not_blamed_for_a_failed_init_container():
    termination = worker("Failed", {"state": CREATING}, proxy=ended(137), fetch=ended(3)).termination
    assert (termination.reason, termination.exit_code, "fetch" in termination.message) == (
        "InitContainerFailed",
        3,
        True,
    )


def test_a_reboot_during_an_init_container_is_the_nodes_fault():
    assert worker("Failed", {"state": CREATING}, fetch=ended(255, "Unknown")).termination.reason == "NodeLost"


@pytest.mark.parametrize(
    ("reason", "message", "ours"),
    [
        ("ContainerCreating", "", None),
        ("PodInitializing", "", None),
        ("ImageInspectError", "", "ImagePullFailed"),
        ("SignatureValidationFailed", "", "ImagePullFailed"),
        ("RegistryUnavailable", "", "ImagePullFailed"),
        ("CreateContainerConfigError", 'failed to create subPath directory for volumeMount "data"', "SubPathMissing"),
        ("PreStartHookError", "", "ContainerNotStarting"),
        ("CreateContainerError", "executable file `python3` not found in $PATH", "NoPython"),
    ],
)
def test_every_complaint_about_a_waiting_container_is_passed_on(reason, message, ours):
    wait = worker("Pending", {"state": {"waiting": {"reason": reason, "message": message}}}).waiting
    assert (wait and wait.reason) == ours


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([("FailedMount", "failed to sync configmap cache: timed out waiting for the condition", 1)], None),
        ([("FailedMount", "refused", 90), ("FailedCreatePodSandBox", "no address", 1)], "SandboxFailed"),
        ([("FailedMount", "timed out", 1), ("VolumePermissionChangeInProgress", "", 30)], "ChangingOwnership"),
        ([("FailedMount", "refused", 400)], "MountFailed"),
        ([("FailedMount", "refused", 900)], None),
    ],
)
def test_a_slow_pod_is_explained_by_the_event_that_matters(against, monkeypatch, events, reason):
    monkeypatch.setattr(pod_events, "_SECONDS", 0)
    items = [
        {"reason": kind, "message": text, "involvedObject": {"uid": "p"}}
        | {"lastTimestamp": (datetime.now(UTC) - timedelta(seconds=age)).isoformat()}
        for kind, text, age in events
    ]
    asked = asyncio.Queue()

    async def answer(request):
        asked.put_nowait(request.path)
        return web.json_response({"metadata": {}, "items": items})

    async def scenario(kube):
        host, reconciler = host_with_a_job(kube)
        host.cache.see("pods", pod(1) | {"spec": {"nodeName": "node"}})
        following = asyncio.create_task(pod_events.poll_pod_events(kube, host.cache))
        for _ in range(2):
            await asked.get()
        following.cancel()
        return reconciler.workers["pod"].waiting

    wait = against(answer, scenario)
    assert (wait and wait.reason) == reason


@pytest.mark.parametrize(
    ("target", "reason", "planned"),
    [
        ("TerminationByKubelet", "Evicted", False),
        ("TerminationByKubelet", "Terminated", True),
        ("TerminationByKubelet", "Preempting", True),
        ("EvictionByEvictionAPI", None, True),
        ("DeletionByTaintManager", None, False),
    ],
)
def test_a_drain_or_a_shutdown_is_told_from_what_the_job_may_have_caused(target, reason, planned):
    conditions = [{"type": "DisruptionTarget", "status": "True", "reason": target}]
    termination = worker_of(
        pod(1) | {"status": {"phase": "Failed", "reason": reason, "conditions": conditions}}
    ).termination
    assert (termination.disruption, termination.planned) == (True, planned)
