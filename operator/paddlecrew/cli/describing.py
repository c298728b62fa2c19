"""A job's state in words, alike for a local run and for one on a cluster."""

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus, Progress


def headline(job: TrainingJob) -> str:
    status = job.status
    return f"{job.metadata.name}: {describe_phase(status)}" + (f": {status.message}" if status.message else "")


def describe_phase(status: JobStatus) -> str:
    return status.phase + (f" ({status.reason})" if status.reason not in ("", "Completed", status.phase) else "")


def describe_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def describe_progress(progress: Progress | None) -> str:
    if not progress:
        return ""
    rate = f"{progress.samples_per_second:,.0f} samples/s" if progress.samples_per_second else ""
    return ", ".join(filter(None, [progress.summary, describe_metrics(progress.metrics), rate]))


def share_done(status: JobStatus) -> float | None:
    progress = status.progress
    if progress and progress.steps and progress.step is not None:
        return progress.step / progress.steps
    if progress and progress.passes and progress.pass_:
        return 1 if status.phase == "Succeeded" else (progress.pass_ - 1) / progress.passes
    return None
