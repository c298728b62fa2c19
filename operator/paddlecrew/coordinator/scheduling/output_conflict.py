"""Of the jobs that name one output folder, only one may run. Agents see to those that the host does not know."""

import math
import posixpath

from paddlecrew.api.job import TrainingJob
from paddlecrew.protocol.messages import Diagnosis

from ..context import Context


def output_conflict(ctx: Context) -> Diagnosis | None:
    # A default folder is its job's from the start, before any other job can name it.
    if not (ctx.spec.volume and ctx.spec.volume.output):
        return None
    job = ctx.snapshot.job.model_copy(update={"status": ctx.status})
    folder = _folder_of(job)
    others = [each for each in ctx.snapshot.jobs if not each.status.finished and _folder_of(each) == folder]
    holder = min([job, *(each for each in others if each.key != job.key)], key=_precedence)
    if holder is job:
        return None
    hint = f"wait for it, end it with `paddlecrew delete {holder.metadata.name}`, or choose another volume.output"
    message = f"The job {holder.metadata.name} has not ended, and writes to {job.output_dir} too; {hint}"
    return Diagnosis("OutputInUse", message, retry=False)


def _folder_of(job: TrainingJob) -> tuple[str, str, str] | None:
    if not (volume := job.spec.volume):
        return None
    return job.metadata.namespace, volume.claim_name, posixpath.normpath(f"{volume.sub_path or '.'}/{job.output_dir}")


def _precedence(job: TrainingJob) -> tuple[bool, bool, bool, float, str]:
    """The one that runs, then one that may have work there, then the oldest that wants to start."""
    status = job.status
    has_run = status.attempt > 0 or status.holds("Prepared") or bool(status.outcome)
    since = status.start_time.timestamp() if status.start_time else math.inf
    return not status.started, not has_run, job.spec.suspend, since, job.key
