"""Removes, with a job, the code in the copy that `submit` made for it, and keeps what the job wrote there."""

import logging
import re
from contextlib import ExitStack, suppress

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.data import Data
from paddlecrew.client.errors import ConflictError, NotFoundError
from paddlecrew.names import COPY_NOTE, UPLOAD_NOTE

from .output_folder import Folder, folder_of, on_claim
from .resource import Jobs, StoredJob
from .submit import UPLOADS

_UPLOAD = re.compile(rf"{UPLOADS}/[0-9a-f]{{12}}(-\d+)?")
_NAMES_SHOWN = 5
_log = logging.getLogger("paddlecrew")


def delete_with_work(jobs: Jobs, names: list[str]) -> list[str]:
    """Deletes no job unless all may go and their volumes can be reached: only a job knows where its copy is."""
    chosen = [jobs.get(name) for name in dict.fromkeys(names)]
    owners = {copy: job for job in chosen if (copy := _copy_of(job))}
    copies = _unused(jobs, set(owners), chosen)
    with ExitStack() as stack:
        claims = {copy.claim for copy in copies}
        volumes = {claim: stack.enter_context(Data(jobs.connection, claim)) for claim in claims}
        present = []
        for copy in copies:
            with suppress(NotFoundError):  # The claim may be gone too.
                present += [copy] if volumes[copy.claim].exists(copy.path) else []
        for job in chosen:
            jobs.delete(job.metadata.name, job.metadata.uid)
        return [copy.path for copy in present if _remove_code(volumes[copy.claim], copy.path, owners[copy])]


def _remove_code(data: Data, copy: str, job: TrainingJob) -> bool:
    """Whether that was all, so that the folder is gone."""
    uploads = _uploads(data, job)
    left = data.prune(copy, uploads)
    if left is None:
        return True
    listed = ", ".join(name if name.isprintable() else ascii(name) for name in left[:_NAMES_SHOWN]) or "everything"
    more = f" and {len(left) - _NAMES_SHOWN:,} more" if left[_NAMES_SHOWN:] else ""
    why = "which the job wrote or changed" if uploads else "as the upload that tells code from results is gone"
    _log.warning("kept %s%s in %s, %s; `paddlecrew data rm -r %s` removes that too", listed, more, copy, why, copy)
    return False


def _uploads(data: Data, job: TrainingJob) -> list[str]:
    """The job's own. Where an older client has not noted which that is, all of them, the newest first."""
    noted, parent = (job.metadata.annotations or {}).get(UPLOAD_NOTE), on_claim(job, UPLOADS).path
    try:
        entries = sorted(data.ls(parent), key=lambda entry: -entry.modified)
    except NotFoundError:
        return []
    found = [path for entry in entries if _UPLOAD.fullmatch(path := f"{UPLOADS}/{entry.path}")]
    return [on_claim(job, path).path for path in found if noted in (None, path)]


def _copy_of(job: TrainingJob) -> Folder | None:
    """None also for a working directory that the user has staged. Refuses a job whose ranks may yet write there."""
    path = _working_dir(job)
    if not path or path != (job.metadata.annotations or {}).get(COPY_NOTE):
        return None
    if not job.status.finished and job.status.phase != "Suspended":
        name = job.metadata.name
        advice = f"wait for its end, or run `paddlecrew suspend {name}` first"
        raise ConflictError(f"the job {name} still works in {path}; {advice}")
    return on_claim(job, path)


def _working_dir(job: TrainingJob) -> str | None:
    return job.spec.volume.working_dir if job.spec.volume else None


def _unused(jobs: Jobs, copies: set[Folder], chosen: list[StoredJob]) -> list[Folder]:
    """A retry works in the copy of the job before it, and any job may write into one."""
    going = {job.metadata.uid for job in chosen}
    others = [job for job in (jobs.find() if copies else []) if job.metadata.uid not in going]
    used = [folder for folder in map(folder_of, chosen + others) if folder]
    used += [on_claim(job, path) for job in others if (path := _working_dir(job))]
    unused = []
    for copy in sorted(copies):
        if any(each.claim == copy.claim and f"{each.path}/".startswith(f"{copy.path}/") for each in used):
            _log.warning("kept %s, as another job works there or an output folder is in it", copy.path)
        else:
            unused.append(copy)
    return unused
