"""Quick requests and watches against a test cluster, and its operator's use of the machine."""

import asyncio
import json
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration

from paddlecrew.api.model import Json
from paddlecrew.controller.api_client import Kube
from tests.cluster import Cluster, wait_until
from tests.cluster.base import OPERATOR_NAMESPACE

IN_FLIGHT = 32
# No scheduler has this name, so such pods exist and cost nothing more.
NEVER_RUNS = {"schedulerName": "nobody"}


def post_all(cluster: Cluster, requests: list[tuple[str, Json]]) -> tuple[float, list[Json]]:
    """Returns when the first was sent, and the answers. The connections are opened before that."""

    async def post() -> tuple[float, list[Json]]:
        configuration = Configuration()
        await config.load_kube_config(str(cluster.kubeconfig), client_configuration=configuration)
        kube = Kube(configuration, IN_FLIGHT, per_second=10**6)
        await asyncio.gather(*(kube.request("GET", "/version") for _ in range(IN_FLIGHT)))
        began = time.time()
        answers = await asyncio.gather(*(kube.request("POST", path, body) for path, body in requests))
        await kube.close()
        return began, answers

    return asyncio.run(post())


def when(cluster: Cluster, path: str, happened: Callable[[bytes], bool], only_metadata: bool = False) -> Future[float]:
    """The time of the first watch event that passes. The watch is open when this returns."""
    accept = "application/json" + (";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" if only_metadata else "")

    def events_since(version: str) -> Iterator[bytes]:
        while True:
            with closing(cluster.api.connect(timeout=300)) as connection:
                connection.request("GET", f"{path}?watch=1&resourceVersion={version}", headers={"Accept": accept})
                response, event = connection.getresponse(), b""
                opened.set()
                for event in response:
                    yield event
            # The API server closes a watch that lags in a burst.
            version = json.loads(event)["object"]["metadata"]["resourceVersion"] if event else version

    def follow() -> None:
        try:
            any(map(happened, events_since("0")))
            result.set_result(time.time())
        except Exception as error:
            result.set_exception(error)

    opened, result = threading.Event(), Future[float]()
    threading.Thread(target=follow, daemon=True).start()
    assert opened.wait(60), f"the watch on {path} did not open"
    return result


def status_of(event: bytes) -> Json:
    status: Json = json.loads(event)["object"].get("status", {})
    return status


def jobs_path(namespace: str) -> str:
    return f"/apis/paddlecrew.io/v1/namespaces/{namespace}/trainingjobs"


def batch_path(namespace: str) -> str:
    return f"/apis/batch/v1/namespaces/{namespace}/jobs"


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


@contextmanager
def fresh_namespace(cluster: Cluster) -> Iterator[str]:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    cluster.create_namespace(name)
    wait_until_quiet()
    try:
        yield name
    except TimeoutError:
        for pod in cluster.kubectl("get", "pods", "-n", name, "-o", "name").stdout.split()[:4]:
            print(pod, cluster.kubectl("logs", "-n", name, pod, "--tail=20", check=False).stdout, sep="\n")
        raise
    for path in (jobs_path(name), batch_path(name), pods_path(name)):
        cluster.api.request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
    wait_until(
        lambda: not cluster.api.request("GET", f"{pods_path(name)}?limit=1")["items"], "the pods to go", 300, 0.3
    )


def wait_until_quiet() -> None:
    """So that one contender does not pay for the clean-up after another."""

    def idle_share() -> float:
        def ticks() -> list[int]:
            return list(map(int, Path("/proc/stat").read_text().split()[1:9]))

        before = ticks()
        time.sleep(0.3)
        spent = [after - earlier for after, earlier in zip(ticks(), before, strict=True)]
        return spent[3] / sum(spent)

    wait_until(lambda: idle_share() > 0.6, "a quiet machine", timeout=300)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def operator_pid(cluster: Cluster) -> int:
    return cluster.pids(OPERATOR_NAMESPACE)[0]
