"""A job's state in words, alike for a local run and for one on a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paddlecrew.api.job import TrainingJob
    from paddlecrew.api.status import JobStatus, Progress, Resumed


def headline(job: TrainingJob) -> str:
    status = job.status
    return f"{job.metadata.name}: {describe_phase(status)}" + (f": {status.message}" if status.message else "")


def describe_phase(status: JobStatus) -> str:
    return status.phase + (f" ({status.reason})" if status.reason not in ("", "Completed", status.phase) else "")


def describe_labels(job: TrainingJob) -> str:
    """The user's own."""
    labels = job.metadata.labels or {}
    return ",".join(f"{key}={labels[key]}" for key in sorted(labels) if not key.startswith("paddlecrew.io/"))


def describe_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def describe_progress(progress: Progress | None) -> str:
    if not progress:
        return ""
    return ", ".join(filter(None, [progress.summary, describe_metrics(progress.metrics), describe_rate(progress)]))


def describe_rate(progress: Progress) -> str:
    if progress.samples_per_second:
        return f"{progress.samples_per_second:,.{0 if progress.samples_per_second >= 10 else 2}f} samples/s"
    return f"{progress.steps_per_second:,g} steps/s" if progress.steps_per_second else ""


def describe_resumed(resumed: Resumed | None) -> str:
    if not resumed:
        return ""
    changed = [what for what, has in (("code", resumed.code_changed), ("arguments", resumed.arguments_changed)) if has]
    since = f"the {' and the '.join(changed)} changed since" if changed else "code and arguments unchanged"
    return f"from {resumed.checkpoint}" + ("" if resumed.step is None else f", step {resumed.step}") + f"; {since}"


def notices(job: TrainingJob) -> list[str]:
    """A line for each warning, and one for where the attempt resumed."""
    name, status = job.metadata.name, job.status
    resumed = [f"{name}: resumed {describe_resumed(status.resumed)}"] if status.resumed else []
    return resumed + warning_lines(job)


def warning_lines(job: TrainingJob) -> list[str]:
    return [f"{job.metadata.name}: warning ({each.reason}): {each.message}" for each in job.status.warnings or ()]


def share_done(status: JobStatus) -> float | None:
    progress = status.progress
    if progress and progress.steps and progress.step is not None:
        return progress.step / progress.steps
    if progress and progress.passes and progress.pass_:
        return 1 if status.phase == "Succeeded" else (progress.pass_ - 1) / progress.passes
    return None
