"""Where a job's output is, and that no two live jobs write the same folder."""

import hashlib
import posixpath
from contextlib import suppress
from typing import NamedTuple

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.errors import ConflictError, NotFoundError, PaddlecrewError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.watch import watch
from paddlecrew.manifests import labels

from .resource import Jobs, StoredJob, parse_job

# On a job that names its folder, and so on its pods, which may still be saving after the job has been deleted.
OUTPUT_LABEL = "paddlecrew.io/output"
_LEAVING_SECONDS = 90


class Folder(NamedTuple):
    claim: str
    # From the claim's root, whatever part of it the job mounts.
    path: str


def on_claim(job: TrainingJob, path: str) -> Folder:
    assert job.spec.volume
    return Folder(job.spec.volume.claim_name, posixpath.normpath(f"{job.spec.volume.sub_path or '.'}/{path}"))


def folder_of(job: TrainingJob) -> Folder | None:
    """None if it has no volume, or is not created yet and names no folder."""
    is_known = job.metadata.uid or (job.spec.volume and job.spec.volume.output)
    return on_claim(job, job.output_dir) if job.output_dir and is_known else None


def refuse_output_conflict(jobs: Jobs, job: TrainingJob, count_suspended: bool = True) -> None:
    if not (folder := folder_of(job)):
        return
    for other in jobs.find():
        rests = other.status.finished or (other.spec.suspend and not count_suspended)
        if not rests and folder_of(other) == folder and other.metadata.uid != job.metadata.uid:
            raise ConflictError(
                f"the job {other.metadata.name} has not ended, and writes to {folder.path} too; "
                f"wait for it, end it with `paddlecrew delete {other.metadata.name}`, or choose another volume.output"
            )


def create_exclusively(jobs: Jobs, document: Json) -> StoredJob:
    """A job that names its folder starts suspended, and goes on only if it then sees no rival.

    Of two that are created at once, at least the later sees the other.
    """
    folder = folder_of(parse_job(document))
    if not folder:
        return jobs.create(document)
    mark = hashlib.sha256(repr(tuple(folder)).encode()).hexdigest()[:16]
    _await_orphaned_pods(jobs, mark)
    metadata = document["metadata"] | {"labels": document["metadata"].get("labels", {}) | {OUTPUT_LABEL: mark}}
    held = jobs.create(document | {"metadata": metadata, "spec": document["spec"] | {"suspend": True}})
    try:
        refuse_output_conflict(jobs, held)
        return jobs.patch(held, {"spec": {"suspend": bool(document["spec"].get("suspend"))}})
    except BaseException:
        with suppress(PaddlecrewError):
            jobs.delete(metadata["name"], held.metadata.uid)
        raise


def _await_orphaned_pods(jobs: Jobs, mark: str) -> None:
    query = {"labelSelector": f"{OUTPUT_LABEL}={mark}", "fieldSelector": "status.phase=Running"}
    for pods in watch(jobs.connection, path_of("pods", jobs.namespace), query, _LEAVING_SECONDS):
        owners = {pod["metadata"]["labels"].get(labels.JOB_UID): pod for pod in pods.values()}
        orphans = [pod for uid, pod in owners.items() if not _exists(jobs, pod, uid)]
        if not orphans:
            return
    raise ConflictError(
        f"the pod {orphans[0]['metadata']['name']} of a deleted job still runs, and may write to the same folder; "
        "try again when it is gone"
    )


def _exists(jobs: Jobs, pod: Json, uid: str) -> bool:
    try:
        return jobs.get(pod["metadata"]["labels"][labels.JOB]).metadata.uid == uid
    except NotFoundError:
        return False
