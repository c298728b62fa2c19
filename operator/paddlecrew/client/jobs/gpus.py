"""How many GPUs pods hold, counted as the scheduler counts them, and how many jobs ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.values import amount
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.manifests import labels
from paddlecrew.manifests.containers import is_gpu


class Gpus(NamedTuple):
    # By its pods that have a node and have not ended.
    held: int
    wanted: int


def placed_pods(connection: Connection, namespace: str = "", selector: str | None = None) -> Iterator[Json]:
    """Those that take room on a node. A page at a time, as a cluster may have very many."""
    query = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", "labelSelector": selector}
    return (pod for page in connection.pages(path_of("pods", namespace), query) for pod in page["items"] or [])


def devices_in(amounts: Json) -> Counter[str]:
    """Of a node's or a container's resources, those that are not Kubernetes' own. They come only in whole numbers."""
    return Counter({name: int(amount(number)) for name, number in amounts.items() if "/" in name})


def devices_of(pod: Json) -> Counter[str]:
    """An init container runs alone but for the sidecars before it, and those stay."""
    staying: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod["spec"].get("initContainers", []):
        if container.get("restartPolicy") == "Always":
            staying += _requested(container)
        else:
            peak |= staying + _requested(container)
    return peak | sum(map(_requested, pod["spec"]["containers"]), staying)


def _requested(container: Json) -> Counter[str]:
    return devices_in(container.get("resources", {}).get("requests", {}))


def wanted_gpus(job: TrainingJob) -> int:
    """At its full size, spares included."""
    spec, roles = job.spec, job.spec.roles()
    running = sum(roles[role].gpu * pods for role, pods in spec.pods_in("Running").items())
    # A step has its pod while the ranks have none.
    return max(running + spec.trainer.gpu * (spec.trainer.spares or 0), *(each.gpu for each in roles.values()))


def gpus_of(connection: Connection, jobs: Iterable[TrainingJob]) -> dict[str, Gpus]:
    by_key = {job.key: job for job in jobs}
    namespaces = {job.metadata.namespace for job in by_key.values()}
    held: Counter[str] = Counter()
    if namespaces:
        for pod in placed_pods(connection, namespaces.pop() if len(namespaces) == 1 else "", labels.JOB_UID):
            if job := by_key.get(f"{pod['metadata']['namespace']}/{pod['metadata']['labels'][labels.JOB_UID]}"):
                devices = devices_of(pod)
                # A template may ask for another kind than gpuResource.
                others = sum(number for name, number in devices.items() if is_gpu(name))
                own = job.spec.roles().get(pod["metadata"]["labels"].get(labels.ROLE))
                claimed = own.gpu if own and job.spec.trainer.device_class else 0
                held[job.key] += devices[job.spec.trainer.gpu_resource] or others or claimed
    return {job.metadata.uid: Gpus(held[key], max(held[key], wanted_gpus(job))) for key, job in by_key.items()}
