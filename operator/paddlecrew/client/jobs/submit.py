"""Stages a job's code, and creates the job."""

from pathlib import Path

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.code.requirements import check_staged
from paddlecrew.client.code.selection import code_files
from paddlecrew.client.data import Data, Progress
from paddlecrew.kube.api import Json
from paddlecrew.kube.connection import Connection
from paddlecrew.names import COPY_NOTE, UPLOAD_NOTE

from .output_folder import OUTPUT_LABEL, create_exclusively, on_claim, refuse_output_conflict
from .resource import Jobs, StoredJob, parse_job
from .validation import random_name

UPLOADS = "code"


def with_working_folder(document: Json) -> Json:
    """Each job works in a copy of its own, so that what it writes beside its code reaches no other job."""
    metadata, spec = document["metadata"], document["spec"]
    path = f"work/{random_name(metadata['name'])}"
    return document | {
        "metadata": metadata | {"annotations": (metadata.get("annotations") or {}) | {COPY_NOTE: path}},
        "spec": spec | {"volume": (spec.get("volume") or {}) | {"workingDir": path}},
    }


def submit(jobs: Jobs, document: Json, code: Path | None, progress: Progress | None) -> StoredJob:
    labels = {key: value for key, value in document["metadata"].get("labels", {}).items() if key != OUTPUT_LABEL}
    document = document | {"metadata": document["metadata"] | {"labels": labels}}
    job = parse_job(document)
    refuse_output_conflict(jobs, job)
    if code:
        files = code_files(code)
        check_staged(document, code, files)
        # What the cluster would refuse should not cost an upload.
        jobs.create(document, dry_run=True)
        upload = _stage(jobs.connection, job, code, files, progress)
        document["metadata"]["annotations"] = document["metadata"]["annotations"] | {UPLOAD_NOTE: upload}
    return create_exclusively(jobs, document)


def _stage(connection: Connection, job: TrainingJob, code: Path, files: list[str], progress: Progress | None) -> str:
    """Returns the upload's path, as the job sees it."""
    assert job.spec.volume and job.spec.volume.working_dir
    claim, working = on_claim(job, job.spec.volume.working_dir)
    with Data(connection, claim) as data:
        upload = data.snapshot(code, files, on_claim(job, UPLOADS).path, progress=progress)
        data.cp(upload, working)
    return f"{UPLOADS}/{upload.rpartition('/')[2]}"
