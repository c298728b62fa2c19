"""Finds out, by connecting, whether the cluster enforces a job's NetworkPolicy.

That policy treats a pod beside the job as it does one of another namespace, so rights in one namespace are enough.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from paddlecrew.client.errors import WaitTimeoutError
from paddlecrew.client.jobs.resource import Jobs, main_state
from paddlecrew.client.jobs.wait import versions
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests import labels
from paddlecrew.manifests.selectors import isolates, selects

from .findings import Finding
from .trial_job import trial_job
from .trial_pods import IDLE, NoPodError, admitted_resources, keeps_failing, pod_for, running, trials_in

_CONNECT_SECONDS = 2
# A plugin takes a policy up in its own time, and may apply what it allows later than what it bars.
# It gets this long, and as long again as the cluster took to start the pods.
_BAR_SECONDS, _ALLOW_SECONDS = 1, 15
_OPEN = "any pod of the cluster can connect to a job's ranks, and so run code in them"


def check_network(connection: Connection, chart: Json, timeout: float) -> Iterator[Finding]:
    if not chart.get("isolateJobs"):
        text = f"jobs get no NetworkPolicy, so unless you have your own, {_OPEN}"
        yield Finding("network", "warning", text, "set the chart's networkPolicy.isolateJobs to true")
        return
    try:
        yield _try(connection, chart, timeout)
    except NoPodError as error:
        yield Finding("network", "unknown", f"not checked, as {error}")


def _try(connection: Connection, chart: Json, timeout: float) -> Finding:
    jobs, declared = Jobs(connection), random.randrange(10000, 20000)
    resources, ports = admitted_resources(connection, chart, 3), [{"containerPort": declared}]
    began = time.monotonic()
    with ExitStack() as stack:
        name = stack.enter_context(trial_job(jobs, chart, list(IDLE), resources, replicas=2, ports=ports))
        outsider = stack.enter_context(running(connection, pod_for(chart, None), timeout, [resources]))
        target, peer = _running_pods(jobs, name, timeout)
        slowness = time.monotonic() - began
        address, in_target = target["status"]["podIP"], stack.enter_context(trials_in(connection, target, labels.MAIN))
        in_peer = stack.enter_context(trials_in(connection, peer, labels.MAIN))
        outside = stack.enter_context(trials_in(connection, outsider))
        in_target("listen", address, declared)
        private = in_target("listen", address, 0)
        path = path_of("networkpolicies", connection.namespace)
        if target["spec"].get("hostNetwork"):
            return Finding("network", "warning", f"job pods are on the host's network, so {_OPEN}")
        return judge(
            peer_connects=lambda: in_peer("connect", address, private, _CONNECT_SECONDS),
            outsider_connects=lambda: outside("connect", address, private, _CONNECT_SECONDS),
            outsider_reaches_declared=lambda: outside("connect", address, declared, _CONNECT_SECONDS),
            doors=lambda: policies_admitting(connection.items(path), target, outsider),
            slowness=slowness,
        )


def judge(
    peer_connects: Callable[[], bool],
    outsider_connects: Callable[[], bool],
    outsider_reaches_declared: Callable[[], bool],
    doors: Callable[[], list[str]],
    slowness: float = 0,
) -> Finding:
    if keeps_failing(peer_connects, _ALLOW_SECONDS + slowness):
        fix = "if the namespace denies by default, add it to the chart's networkPolicy.jobNamespaces"
        return Finding("network", "failed", "one pod of a job could not connect to another", fix)

    def is_barred() -> bool:
        """One lost packet proves nothing, and nor does a target that has stopped answering everyone."""
        return not outsider_connects() and peer_connects() and not outsider_connects()

    if keeps_failing(is_barred, _BAR_SECONDS + slowness):
        if not peer_connects():
            return Finding("network", "unknown", "not checked, as the test pod stopped answering", "try again")
        if names := doors():
            text = f"a pod beside a job connected to it, as {', '.join(names)} may allow"
            fix = "see that it admits no other namespace, and run doctor in a namespace that has no policies"
            return Finding("network", "unknown", f"not checked: {text}", fix)
        fix = "use a network plugin that enforces them, such as Calico or Cilium"
        return Finding("network", "warning", f"the cluster does not enforce NetworkPolicies, so {_OPEN}", fix)
    text = "NetworkPolicies are enforced: a job's pods reach each other, and another pod"
    shut = keeps_failing(outsider_reaches_declared, _BAR_SECONDS + slowness)
    reach = "not even a declared port" if shut else "only a declared port"
    return Finding("network", "ok", f"{text} reaches {reach}")


def policies_admitting(policies: list[Json], target: Json, outsider: Json) -> list[str]:
    """The names of others' policies that may let the one pod connect to the other."""

    def admits(rule: Json) -> bool:
        peers = rule.get("from") or [{}]
        return any(selects(peer.get("podSelector", {}), outsider["metadata"]["labels"]) for peer in peers)

    return [
        f"the NetworkPolicy {policy['metadata']['name']}"
        for policy in policies
        if labels.JOB_UID not in policy["metadata"].get("labels", {})
        if isolates(policy, target["metadata"]["labels"]) and any(map(admits, policy["spec"].get("ingress", [])))
    ]


def _running_pods(jobs: Jobs, name: str, timeout: float) -> list[Json]:
    deadline = time.monotonic() + timeout
    with suppress(WaitTimeoutError):
        for job in versions(jobs, name, timeout):
            if job.status.phase == "Running":
                break
            if job.status.finished or job.status.reason in ("Unschedulable", "Queued", "QuotaExceeded"):
                deadline = 0
                break
    # A pod's status may come later than its agent's report.
    while time.monotonic() < deadline:
        pods = [pod for pod in jobs.pods_of(job) if "running" in main_state(pod) and pod["status"].get("podIP")]
        if len(pods) == 2:
            return pods
        time.sleep(0.1)
    raise NoPodError(f"a test job of two pods did not run: {job.status.message or 'it took too long'}")
