"""paddlecrew status. It reads the API server alone, and so never waits for the volume."""

import sys
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import print_document
from paddlecrew.cli.options import JobName, Output, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError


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
    elif not watch or sys.stdout.isatty():
        from paddlecrew.cli.display.status_screen import print_screen, watch_screen

        (watch_screen if watch else print_screen)(client, job)
    else:
        from paddlecrew.cli.display.follow import change_lines

        for line in change_lines(client.watch(job), with_progress=True):
            print(line, flush=True)
