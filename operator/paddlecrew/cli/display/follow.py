"""How the commands that wait for a job report on it."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TextIO

import typer

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.client import Client
from paddlecrew.client.errors import PaddlecrewError
from paddlecrew.client.jobs.resource import StoredJob

from .job_summary import describe_progress, headline, notices, warning_lines
from .printing import note, print_document, span

_PASSING = ("NotTakenUp", "Starting", "Stopping")


def _is_transient(job: TrainingJob) -> bool:
    return job.status.reason in _PASSING or (job.status.phase == "Suspended" and not job.spec.suspend)


def change_lines(versions: Iterable[TrainingJob], with_progress: bool) -> Iterator[str]:
    """A line for each change that is worth one."""
    said = {"headline": "", "progress": ""}
    noticed: list[str] = []
    for job in versions:
        status, before, noticed = job.status, noticed, notices(job)
        yield from (line for line in noticed if line not in before)
        progress = describe_progress(status.progress) if with_progress else ""
        if progress and status.progress and status.progress.seconds_left and status.phase == "Running":
            progress += f", about {span(status.progress.seconds_left)} left"
        lines = {
            "progress": progress and f"{job.metadata.name}: {progress}",
            "headline": "" if _is_transient(job) else headline(job),
        }
        for kind, line in lines.items():
            if line and line != said[kind]:
                said[kind] = line
                yield line


def follow(client: Client, job: StoredJob, form: str | None) -> None:
    """Shows a new job's output and its changes of state, and exits with its result."""
    latest = [job]

    def unfinished() -> Iterator[TrainingJob]:
        for latest[0] in client.watch(job):
            if not latest[0].status.finished:
                yield latest[0]

    def tell() -> None:
        with suppress(PaddlecrewError):  # The wait below meets the same error.
            for line in change_lines(unfinished(), with_progress=False):
                note(line)

    teller = threading.Thread(target=tell, daemon=True)
    teller.start()
    try:
        _copy_logs(client, job, sys.stderr if form else sys.stdout)
        teller.join()
        job = latest[0] if latest[0].status.finished else client.wait(job)
    except KeyboardInterrupt:
        name = job.metadata.name
        note(
            f"\n{name} goes on. Follow it with `paddlecrew logs -f {name}`, or end it with `paddlecrew delete {name}`."
        )
        raise
    # Once more, as they have scrolled away with the output.
    for line in warning_lines(job):
        note(line)
    if progress := describe_progress(job.status.progress):
        note(f"{job.metadata.name}: {progress}")
    note(headline(job))
    if form:
        print_document(job.document, form)
    raise typer.Exit(0 if job.status.phase == "Succeeded" else 1)


def _copy_logs(client: Client, job: TrainingJob, stream: TextIO) -> None:
    try:
        for line in client.logs(job, follow=True):
            stream.write(f"{line}\n")
            stream.flush()
    except PaddlecrewError as error:
        note(f"cannot follow the output: {error}")
