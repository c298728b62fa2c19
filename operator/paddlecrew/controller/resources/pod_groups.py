"""Frees what jobs no longer want in Kueue and in gang schedulers."""

from contextlib import suppress

from paddlecrew.api.job import TrainingJob
from paddlecrew.coordinator.types import Reservations
from paddlecrew.errors import NotFoundError
from paddlecrew.manifests import labels
from paddlecrew.manifests.gang_schedulers import GANG_SCHEDULERS, KUEUE

from ..api_client import Kube


def pod_groups_path(gang: str, namespace: str) -> str:
    return f"/apis/{GANG_SCHEDULERS[gang].api_version}/namespaces/{namespace}/podgroups"


async def release(kube: Kube, job: TrainingJob, reservations: Reservations) -> None:
    gangs = {group.gang for group in reservations.former} | {job.spec.scheduling.gang if job.spec.scheduling else ""}
    for gang in gangs & GANG_SCHEDULERS.keys():
        with suppress(NotFoundError):
            await _delete_pod_groups(kube, job, gang, reservations.wanted.name if reservations.wanted else None)
    for group in reservations.abandoned:
        # The name was read from a pod, which others may edit.
        if group.queue and group.name.startswith(f"{job.stem}-"):
            with suppress(NotFoundError):
                version = (await kube.request("GET", f"/apis/{KUEUE}"))["preferredVersion"]["groupVersion"]
                await kube.request(
                    "DELETE", f"/apis/{version}/namespaces/{job.metadata.namespace}/workloads/{group.name}"
                )


async def _delete_pod_groups(kube: Kube, job: TrainingJob, gang: str, kept: str | None) -> None:
    """By a list, since one whose pods were all refused has a reservation too."""
    path = pod_groups_path(gang, job.metadata.namespace)
    async for page in kube.pages(path, only_metadata=True, labelSelector=f"{labels.JOB_UID}={job.metadata.uid}"):
        for metadata in (item["metadata"] for item in page["items"]):
            if metadata["name"] != kept:
                await kube.delete(f"{path}/{metadata['name']}", metadata["uid"])
