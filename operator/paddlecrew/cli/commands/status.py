"""paddlecrew status. It reads the API server alone, and so never waits for the volume."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from paddlecrew.cli.display.printing import print_document
from paddlecrew.cli.options import JobName, Output, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError, InvalidError
from paddlecrew.kube.api import Json

if TYPE_CHECKING:
    from paddlecrew.api.job import TrainingJob


@on_cluster
def status(
    client: Client,
    job: JobName,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until the job ends.")] = False,
    output: Output = None,
) -> None:
    """Show a job on one screen: its ranks, progress, time left, loss, and why it waits or failed.

    In a pipe, --watch prints a line for each change.
    """
    if output and watch:
        raise InvalidError("--watch shows a screen; for the final resource, use `paddlecrew wait JOB -o json`")
    if output:
        print_document(client.document(job), output)
    elif not watch:
        _show(client, client.get(job))
    elif sys.stdout.isatty():
        _watch(client, job)
    else:
        from paddlecrew.cli.display.follow import change_lines

        for line in change_lines(client.watch(job), with_progress=True):
            print(line, flush=True)


def _pods(client: Client, job: "TrainingJob") -> list[Json]:
    from paddlecrew.cli.display.status_screen import MOST_PODS

    with suppress(ForbiddenError):
        few = job.spec.trainer.replicas + (job.spec.pserver.replicas if job.spec.pserver else 0) <= MOST_PODS
        return client.pods(job)[: 2 * MOST_PODS] if few and not job.status.finished else []
    return []


def _show(client: Client, job: "TrainingJob") -> None:
    from rich.console import Console

    from paddlecrew.cli.display.status_screen import screen

    console = Console()
    height = console.height - 1 if sys.stdout.isatty() else None
    console.print(screen(job, _pods(client, job), console.width, height), soft_wrap=True)


def _watch(client: Client, name: str) -> None:
    from rich.console import Console
    from rich.live import Live

    from paddlecrew.cli.display.status_screen import screen

    console, versions = Console(), client.watch(name)
    job = next(versions)
    pods = _pods(client, job)
    # Drawn anew each second, for its clocks and for a window that has been resized.
    with Live(
        console=console,
        get_renderable=lambda: screen(job, pods, console.width, console.height - 1),
        refresh_per_second=1,
    ) as live:
        for job in versions:
            pods = _pods(client, job)
            live.refresh()
