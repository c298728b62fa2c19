"""From apply until all pods exist."""

import itertools
import uuid
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.api import (
    NEVER_RUNS,
    batch_path,
    fresh_namespace,
    jobs_path,
    pods_path,
    post_all,
    wait_until_quiet,
    when,
)
from benchmarks.results import US, Comparison, Result
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.coordinator.types import Worker
from paddlecrew.manifests.pods import ClusterDefaults, pod_of, role_template
from tests.cluster import Cluster
from tests.jobs import job

FLOOR, SHIPPED, LIFTED = "bare POSTs of the same pods", "Indexed Job as shipped", "Indexed Job, rate limit lifted"
SHAPES = {"one job of 512 pods": (1, 512), "100 jobs of 4 pods": (100, 4)}
UNTUNED_SHAPES = {"one job of 700 pods": (1, 700), "80 jobs of 6 pods": (80, 6)}


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    must = {FLOOR: 1 / 2.5, SHIPPED: 10, LIFTED: None}
    shapes = UNTUNED_SHAPES if options.untuned else SHAPES
    rows = {shape: Comparison(f"Apply until all pods exist: {shape}", "s", must) for shape in shapes}
    with Cluster(folder, nodes=1) as cluster:
        cluster.install_chart()
        for _, shape, contender in itertools.product(range(options.runs), shapes, (US, FLOOR, LIFTED)):
            rows[shape].add(contender, _time(cluster, contender, *shapes[shape]))
        # Its rate limit decides this one, so it varies little, and a run takes half a minute.
        for shape in shapes:
            rows[shape].add(SHIPPED, _time(cluster, SHIPPED, *shapes[shape]))
    yield from rows.values()


def _time(cluster: Cluster, contender: str, jobs: int, pods: int) -> float:
    with fresh_namespace(cluster) as namespace:
        if contender == SHIPPED:
            cluster.rate_limit_controllers()
            cluster.create_namespace(f"{namespace}-ready")  # It returns once the controllers work.
            wait_until_quiet()
        make = {US: _ours, FLOOR: _bare_pods}.get(contender, _indexed_job)
        requests = [request for number in range(jobs) for request in make(namespace, f"job-{number}", pods)]
        added = itertools.count(1)
        all_exist = when(
            cluster, pods_path(namespace), lambda event: b'"ADDED"' in event[:20] and next(added) == jobs * pods, True
        )
        began, _ = post_all(cluster, requests)
        seconds = all_exist.result(300) - began
        if contender == SHIPPED:
            cluster.discover_crds()  # The restart lifts the limits again, for a quick clean-up.
        return seconds


def _ours(namespace: str, name: str, pods: int) -> list[tuple[str, Json]]:
    return [(jobs_path(namespace), job(name, trainer={"replicas": pods, "cpu": 1}, template={"spec": NEVER_RUNS}))]


def _bare_pods(namespace: str, name: str, pods: int) -> list[tuple[str, Json]]:
    ((_, resource),) = _ours(namespace, name, pods)
    resource["metadata"] |= {"namespace": namespace, "uid": str(uuid.uuid4())}
    parsed = TrainingJob.model_validate(resource)
    template = role_template(parsed, "trainer", ClusterDefaults(cpu_image="trainer"))
    made = [pod_of(parsed, Worker(f"{name}-{index}", "trainer", index, 0, ""), template) for index in range(pods)]
    for pod in made:
        del pod["metadata"]["ownerReferences"]
    return [(pods_path(namespace), pod) for pod in made]


def indexed_job(name: str, pods: int, container: Json, **pod: object) -> Json:
    template = {
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "trainer"} | container]} | pod
    }
    spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "backoffLimit": 0}
    return {"metadata": {"name": name}, "spec": spec | {"template": template}}


def _indexed_job(namespace: str, name: str, pods: int) -> list[tuple[str, Json]]:
    container = {"command": ["true"], "resources": {"limits": {"cpu": "1"}}}
    return [(batch_path(namespace), indexed_job(name, pods, container, **NEVER_RUNS))]
