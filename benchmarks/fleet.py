"""The operator under many jobs, and under one large job. The pods are real objects, and their agents simulated."""

import asyncio
import re
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.agents import SimulatedAgent
from benchmarks.api import (
    NEVER_RUNS,
    cpu_seconds,
    fresh_namespace,
    jobs_path,
    operator_pid,
    peak_megabytes,
    pods_path,
    post_all,
    status_of,
    when,
)
from benchmarks.creation import indexed_job
from benchmarks.results import Bound, Result
from paddlecrew.manifests import labels
from paddlecrew.protocol.messages import AUDIENCE
from tests.cluster import Cluster, wait_until
from tests.cluster.base import OPERATOR_NAMESPACE
from tests.e2e.outages import operator_pod, scale_operator
from tests.jobs import job

WINDOW_SECONDS = 60
# By namespace: jobs, and pods in each. Both make 1,000 jobs and 5,000 pods.
FLEET = {"many": (1000, 5)}
UNTUNED_FLEET = {"single": (400, 1), "pairs": (300, 2), "large": (50, 60), "small": (250, 4)}


class Fleet:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._loop = cluster, asyncio.new_event_loop()
        self._address = [operator_pod(cluster)["status"]["podIP"]]
        self._runs: list[Future[None]] = []
        self._reachable = asyncio.Event()
        self._reachable.set()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self) -> None:
        for run in self._runs:
            run.cancel()

    def start(self, namespace: str, jobs: int, pods: int) -> list[SimulatedAgent]:
        """Returns once every agent has been told to run."""
        spec = {"trainer": {"replicas": pods, "cpu": 1}, "template": {"spec": NEVER_RUNS}}
        post_all(self._cluster, [(jobs_path(namespace), job(f"job-{number}", **spec)) for number in range(jobs)])

        def exist() -> bool:
            listed = self._cluster.api.request("GET", f"{pods_path(namespace)}?limit=1")
            return len(listed["items"]) + listed["metadata"].get("remainingItemCount", 0) == jobs * pods

        wait_until(exist, "the pods", 300, 0.2)
        made = [pod["metadata"] for pod in self._cluster.api.request("GET", pods_path(namespace))["items"]]
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default/token"
        bound = [{"apiVersion": "v1", "kind": "Pod", "name": pod["name"]} for pod in made]
        _, tokens = post_all(
            self._cluster, [(path, {"spec": {"audiences": [AUDIENCE], "boundObjectRef": to}}) for to in bound]
        )
        agents = [
            SimulatedAgent(token["status"]["token"], pod["labels"][labels.INDEX] == "0")
            for token, pod in zip(tokens, made, strict=True)
        ]
        self._runs += [
            asyncio.run_coroutine_threadsafe(agent.run(self._address, self._reachable), self._loop) for agent in agents
        ]
        wait_for_attempt(agents, 0)
        return agents

    def end(self, agent: SimulatedAgent, state: str) -> None:
        self._loop.call_soon_threadsafe(agent.end, state)

    def restart_operator(self) -> None:
        self._loop.call_soon_threadsafe(self._reachable.clear)
        self._cluster.kubectl("-n", OPERATOR_NAMESPACE, "delete", "pods", "--all")
        scale_operator(self._cluster, 1)
        self._address[0] = operator_pod(self._cluster)["status"]["podIP"]
        self._loop.call_soon_threadsafe(self._reachable.set)


def wait_for_attempt(agents: list[SimulatedAgent], attempt: int) -> None:
    wait_until(lambda: all(agent.started_attempt == attempt for agent in agents), f"attempt {attempt}", 300)


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    with Cluster(folder) as cluster:
        cluster.install_chart()
        yield from _strangers(cluster)
        yield from _one_large_job(cluster)
        with closing(Fleet(cluster)) as fleet:
            yield from _many_jobs(cluster, fleet, options.runs, UNTUNED_FLEET if options.untuned else FLEET)


def _strangers(cluster: Cluster) -> Iterator[Result]:
    pod = indexed_job("", 1, {}, **NEVER_RUNS)["spec"]["template"] | {"metadata": {"generateName": "stranger-"}}
    with fresh_namespace(cluster) as namespace:
        before = cpu_seconds(operator_pid(cluster))
        post_all(cluster, [(pods_path(namespace), pod)] * 1000)
        yield Bound(
            "Operator's CPU time while 1,000 other pods are made",
            "s",
            cpu_seconds(operator_pid(cluster)) - before,
            0.05,
        )


def _one_large_job(cluster: Cluster) -> Iterator[Result]:
    costs = {}
    for pods in (100, 1000):
        with fresh_namespace(cluster) as namespace, closing(Fleet(cluster)) as fleet:
            fleet.restart_operator()
            pid = operator_pid(cluster)
            idle, idle_memory = cpu_seconds(pid), peak_megabytes(pid)
            agents = fleet.start(namespace, 1, pods)
            started = _settled_cpu_seconds(pid)
            # A median, since the audit's list falls into some of them.
            restart = median(_restart_cost(fleet, agents, pid, attempt) for attempt in (1, 2, 3))
            costs[pods] = started - idle, restart, peak_megabytes(pid) - idle_memory
    kinds = (("CPU time for a start", "s"), ("CPU time for a restart", "s"), ("added memory", "MB"))
    for (kind, unit), small, large in zip(kinds, costs[100], costs[1000], strict=True):
        yield Bound(f"Operator's {kind}, 100 pods", unit, small)
        # Ten times, and a margin for the clock's ticks and the allocator.
        yield Bound(f"Operator's {kind}, 1,000 pods", unit, large, small * 12)


def _restart_cost(fleet: Fleet, agents: list[SimulatedAgent], pid: int, attempt: int) -> float:
    before = cpu_seconds(pid)
    fleet.end(agents[-1], "failed")
    wait_for_attempt(agents, attempt)
    return _settled_cpu_seconds(pid) - before


def _settled_cpu_seconds(pid: int) -> float:
    while True:
        before = cpu_seconds(pid)
        time.sleep(0.5)
        if cpu_seconds(pid) - before < 0.05:
            return before


def _many_jobs(cluster: Cluster, fleet: Fleet, runs: int, shape: dict[str, tuple[int, int]]) -> Iterator[Result]:
    under = "Under 1,000 jobs with 5,000 pods"
    empty = median(_start_a_job(cluster, f"before-{run}") for run in range(runs))
    agents = []
    for namespace, (jobs, pods_each) in shape.items():
        cluster.create_namespace(namespace)
        agents += fleet.start(namespace, jobs, pods_each)
    pid = operator_pid(cluster)
    for trains, how in ((False, "that do not change"), (True, "that all report progress")):
        for agent in agents:
            agent.trains = trains
        time.sleep(WINDOW_SECONDS / 2)
        cpu, writes = cpu_seconds(pid), _writes(cluster)
        time.sleep(WINDOW_SECONDS)
        yield Bound(f"{under} {how}, CPU", "cores", (cpu_seconds(pid) - cpu) / WINDOW_SECONDS, 1 / 3)
        yield Bound(
            f"{under} {how}, writes", "a second", (_writes(cluster) - writes) / WINDOW_SECONDS, None if trains else 0
        )
    yield Bound("A new job of 4 real pods runs, on an empty cluster", "s", empty)
    busy = median(_start_a_job(cluster, f"during-{run}") for run in range(runs))
    yield Bound(f"{under}, the same", "s", busy, 2 * empty)
    peak, began = peak_megabytes(pid), time.time()
    fleet.restart_operator()
    fleet.end(agents[-1], "failed")
    wait_for_attempt(agents[-pods_each:], 1)
    yield Bound(f"{under}, from the operator's deletion until it has restarted a job", "s", time.time() - began, 20)
    time.sleep(15)
    assert all(agent.attempt == 0 for agent in agents[:-pods_each]), "the operator's restart restarted a job"
    yield Bound(f"{under}, peak memory", "MB", max(peak, peak_megabytes(operator_pid(cluster))), 400)


def _start_a_job(cluster: Cluster, name: str) -> float:
    running = when(
        cluster,
        jobs_path("default"),
        lambda event: name.encode() in event and status_of(event).get("phase") == "Running",
    )
    began = time.time()
    cluster.api.request("POST", jobs_path("default"), job(name, command=["sleep", "600"], trainer={"replicas": 4}))
    seconds = running.result(120) - began
    cluster.kubectl("delete", "tj", name, "--cascade=foreground")
    return seconds


def _writes(cluster: Cluster) -> int:
    """To anything that the operator can write, but for its Lease."""
    kinds, verbs = "trainingjobs|pods|configmaps|events", "POST|PUT|PATCH|DELETE"
    counted = rf'^apiserver_request_total.*resource="(?:{kinds})".*verb="(?:{verbs})".* (\d+)$'
    return sum(map(int, re.findall(counted, cluster.api.request("GET", "/metrics"), re.MULTILINE)))
