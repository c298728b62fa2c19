"""Where a job's output is, also when the job is gone, and that no two live jobs write the same folder."""

import hashlib
import logging
import posixpath
import re
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from paddlecrew.client.errors import ConflictError, NotFoundError, PaddlecrewError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.watch import watch
from paddlecrew.manifests import labels
from paddlecrew.names import DEFAULT_CLAIM, default_output

from .resource import Jobs, NoJobError, is_finished

# On a job that names its folder, and so on its pods, which may still be saving after the job has been deleted.
OUTPUT_LABEL = "paddlecrew.io/output"
_LEAVING_SECONDS = 90


class Folder(NamedTuple):
    claim: str
    # From the claim's root, whatever part of it the job mounts.
    path: str


def on_claim(document: Json, path: str) -> Folder:
    volume = document["spec"]["volume"]
    return Folder(
        volume.get("claimName") or DEFAULT_CLAIM, posixpath.normpath(f"{volume.get('subPath') or '.'}/{path}")
    )


def output_of(document: Json) -> str | None:
    """As the job sees it. None if it has no volume, or is not created yet and names no folder."""
    volume, metadata = document["spec"].get("volume"), document["metadata"]
    if volume is None:
        return None
    return volume.get("output") or (default_output(metadata["name"], metadata["uid"]) if "uid" in metadata else None)


def folder_of(document: Json) -> Folder | None:
    output = output_of(document)
    return on_claim(document, output) if output else None


def is_default_output(name: str, job: str) -> bool:
    return bool(re.fullmatch(re.escape(job) + "-[0-9a-f]{8}", name))


def refuse_rivals(jobs: Jobs, document: Json, count_suspended: bool = True) -> None:
    folder = folder_of(document)
    for other in jobs.find() if folder else []:
        rests = is_finished(other) or (other["spec"].get("suspend") and not count_suspended)
        if (
            folder
            and not rests
            and folder_of(other) == folder
            and other["metadata"]["uid"] != document["metadata"].get("uid")
        ):
            raise ConflictError(
                f"the job {other['metadata']['name']} has not ended, and writes to {folder.path} too; "
                "wait for it, delete it, or choose another volume.output"
            )


def create_alone(jobs: Jobs, document: Json) -> Json:
    """A job that names its folder starts suspended, and goes on only if it then sees no rival.

    Of two that are created at once, at least the later sees the other.
    """
    folder = folder_of(document)
    if not folder:
        return jobs.create(document)
    mark = hashlib.sha256(repr(tuple(folder)).encode()).hexdigest()[:16]
    _await_leaving_pods(jobs, mark)
    metadata = document["metadata"] | {"labels": document["metadata"].get("labels", {}) | {OUTPUT_LABEL: mark}}
    held = jobs.create(document | {"metadata": metadata, "spec": document["spec"] | {"suspend": True}})
    try:
        refuse_rivals(jobs, held)
        return jobs.patch(held, {"spec": {"suspend": bool(document["spec"].get("suspend"))}})
    except BaseException:
        with suppress(PaddlecrewError):
            jobs.delete(metadata["name"], held["metadata"]["uid"])
        raise


def _await_leaving_pods(jobs: Jobs, mark: str) -> None:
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
        return bool(jobs.get(pod["metadata"]["labels"][labels.JOB])["metadata"]["uid"] == uid)
    except NotFoundError:
        return False


if TYPE_CHECKING:
    from paddlecrew.client.data import Data


def open_data(connection: Connection, claim: str, image: str | None = None) -> "Data":
    from paddlecrew.client.data import Data

    return Data(connection, claim, image, lambda text: logging.getLogger("paddlecrew").warning("%s", text))


def stored_job(jobs: Jobs, name: str) -> Json | None:
    """None also for a name with a slash, which is an output folder."""
    with suppress(NoJobError):
        return None if "/" in name else jobs.get(name)
    return None


def left_behind(jobs: Jobs, name: str, claim: str) -> Folder:
    """The folder that `name` is, or else that of the latest job of the name."""
    with open_data(jobs.connection, claim) as data, suppress(NotFoundError):
        if "/" in name:
            data.ls(f"{name}/logs")
            return Folder(claim, name.strip("/") or ".")
        if runs := [entry for entry in data.ls("runs") if is_default_output(entry.path, name)]:
            return Folder(claim, f"runs/{max(runs, key=lambda entry: entry.modified).path}")
    if "/" in name:
        jobs.connection.check_namespace()
        raise NotFoundError(f"{name} on the claim {claim} is no job's output folder")
    raise NotFoundError(f"{jobs.missing(name)}. For a deleted job that wrote outside runs/, give its output folder")


def ranks_in(data: "Data", folder: Folder) -> list[str]:
    """Such as trainer-3, in the order of their start."""
    try:
        names = [entry.path for entry in data.ls(f"{folder.path}/logs")]
    except NotFoundError:
        return []
    return sorted((name for name in names if re.fullmatch(r"[a-z]+-\d+", name)), key=rank_order)


def rank_order(name: str) -> tuple[str, int]:
    role, _, number = name.rpartition("-")
    return role, int(number)
