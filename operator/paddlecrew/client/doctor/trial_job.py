"""Runs a job that does nothing. That tries the operator, and the way to it, with no right to look at either."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.errors import ForbiddenError, NotFoundError, PaddlecrewError, WaitTimeoutError
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.client.jobs.validation import Draft
from paddlecrew.client.jobs.wait import versions
from paddlecrew.client.logs.pod_logs import open_log
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests.labels import MAIN

from .findings import Finding
from .trial_pods import admitted_resources

_POLL_SECONDS = 0.2
# A trouble counts once it has lasted this long. One operator takes over from another in less.
_LASTING_SECONDS = 30
_OPERATORS = "app.kubernetes.io/name=paddlecrew"
_ON_THE_WAY = ("", "NotTakenUp", "Starting", "Completed")
# The API server's own answers, which slowness does not explain.
_REFUSALS = ("QuotaExceeded", "AdmissionRefused")
_COMPLAINT = re.compile(r"cannot reach the operator at \S+ \((.*)\); ranks go on|reached the operator again")


def check_operator(connection: Connection, chart: Json, timeout: float) -> Iterator[Finding]:
    jobs, home = Jobs(connection), chart.get("namespace", "paddlecrew-system")
    if chart.get("namespaces") and jobs.namespace not in chart["namespaces"]:
        text = f"it serves only {', '.join(chart['namespaces'])}"
        yield Finding("operator", "failed", text, f"use one of those, or add {jobs.namespace} to the chart's values")
        return
    look = f"kubectl -n {home} get pods; kubectl -n {home} logs -l {_OPERATORS} --prefix"
    with trial_job(jobs, chart, ["true"], admitted_resources(connection, chart, 1)) as name:
        if why := _why_not_taken_up(jobs, name, home, timeout):
            yield Finding("operator", "failed", why, look)
            return
        version = f"version {chart['version']} " if chart.get("version") else ""
        yield Finding("operator", "ok", f"{version}took up a test job")
        yield outcome(lambda: jobs.get(name), lambda job: _log_of(jobs, job), timeout, chart.get("url", ""), look)


@contextmanager
def trial_job(
    jobs: Jobs, chart: Json, command: list[str], resources: Json, replicas: int = 1, **container: object
) -> Iterator[str]:
    spec = {
        # The operator's image is a third of the trainer's.
        "image": chart["helperImage"] if "version" in chart else None,
        "command": command,
        # Not trainer.cpu, which would be the limit too.
        "template": {"spec": {"containers": [{"name": MAIN, "resources": resources, **container}]}},
        "trainer": {"replicas": replicas},
        "recovery": {"maxRestarts": 0},
        # In case we are killed.
        "activeDeadlineSeconds": 600,
        "ttlSecondsAfterFinished": 60,
    }
    metadata = jobs.create(Draft({"metadata": {"generateName": "doctor"}, "spec": spec}).document).metadata
    try:
        yield metadata.name
    finally:
        with suppress(NotFoundError):
            jobs.delete(metadata.name, metadata.uid)


def _why_not_taken_up(jobs: Jobs, name: str, home: str, timeout: float) -> str:
    first = min(timeout, _LASTING_SECONDS / 2)
    if _is_taken_up(jobs, name, first):
        return ""
    with suppress(ForbiddenError):
        pods = jobs.connection.items(path_of("pods", home), {"labelSelector": _OPERATORS})
        if not pods:
            return f"it has no pod in {home}, and nothing took up a test job"
    if timeout > first and _is_taken_up(jobs, name, timeout - first):
        return ""
    return f"it did not take up a test job in {timeout:g} s"


def _is_taken_up(jobs: Jobs, name: str, timeout: float) -> bool:
    with suppress(WaitTimeoutError):
        return any(job.status.observed_generation for job in versions(jobs, name, timeout))
    return False


def outcome(
    get: Callable[[], TrainingJob], log_of: Callable[[TrainingJob], str], timeout: float, url: str, look: str
) -> Finding:
    """Slowness alone fails nothing: that takes a refusal, the job's end, or a trouble that lasts."""
    began = calm_at = time.monotonic()
    while (job := get()).status.phase != "Succeeded":
        reason, message = job.status.reason, job.status.message
        if reason in ("Unschedulable", "Queued"):
            return Finding("pods", "unknown", f"not checked, as the test job found no room: {message}")
        quoted = Finding("pods", "failed", f"the test job: {reason}: {message}")
        if job.status.finished or reason in _REFUSALS:
            return quoted
        silent, trouble = reason == "AgentNotReporting", None if reason in _ON_THE_WAY else quoted
        if silent:
            # The operator cannot tell a slow agent from one that is cut off. The agent can.
            trouble = _complaint(log_of(job), url, look)
        now = time.monotonic()
        if not trouble:
            calm_at = now
        elif now - calm_at >= _LASTING_SECONDS or now - began >= timeout:
            return trouble
        if now - began >= timeout:
            text = "a test pod started, but neither reported nor logged a fault" if silent else "no test pod finished"
            fix = "the node may be slow, or the image still on the way; try again, or raise --timeout"
            return Finding("pods", "unknown", f"not checked, as {text} in {timeout:g} s", fix)
        time.sleep(_POLL_SECONDS)
    return Finding("pods", "ok", f"a pod in {job.metadata.namespace} started, and reached the operator")


def _complaint(log: str, url: str, look: str) -> Finding | None:
    *_, error = "", *_COMPLAINT.findall(log)
    if not error:
        return None
    # The errors of getaddrinfo have negative numbers.
    if error.startswith("[Errno -"):
        fix = "the name did not resolve: check the cluster's DNS, and that pods here may reach it"
    elif "timed out" in error:
        fix = "nothing answered: check NetworkPolicies, and the network between the nodes"
    else:
        fix = look
    return Finding("pods", "failed", f"a pod started, but cannot reach {url or 'the operator'}: {error}", fix)


def _log_of(jobs: Jobs, job: TrainingJob) -> str:
    """Empty if it cannot be read."""
    with suppress(PaddlecrewError):
        for pod in jobs.pods_of(job):
            with open_log(jobs.connection, pod["metadata"]["name"]) as log:
                return log.read().decode(errors="replace")
    return ""
