"""paddlecrew status. While the job is there it reads the API server alone, and so never waits for the volume."""

import sys
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import print_document
from paddlecrew.cli.options import GoneClaim, JobName, Output, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError
from paddlecrew.names import DEFAULT_CLAIM


@on_cluster
def status(
    client: Client,
    job: JobName,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until the job ends.")] = False,
    output: Output = None,
    claim: GoneClaim = DEFAULT_CLAIM,
) -> None:
    """Show a job on one screen: its ranks, progress, time left, loss, and why it waits or failed.

    In a pipe, --watch prints a line for each change. A job that is gone is read from the volume, and JOB may also be
    an output folder, as in models/speech.
    """
    from paddlecrew.client.jobs.past_run import PastRun

    if output and watch:
        raise InvalidError("--watch shows a screen; for the final resource, use `paddlecrew wait JOB -o json`")
    found = client.lookup(job, claim=claim)
    if output:
        print_document(found.document, output)
    elif isinstance(found, PastRun):
        from paddlecrew.cli.display.past_screen import print_past_screen

        print_past_screen(found)
    elif not watch or sys.stdout.isatty():
        from paddlecrew.cli.display.status_screen import print_screen, watch_screen

        if watch:
            watch_screen(client, found.metadata.name)
        else:
            print_screen(client, found)
    else:
        from paddlecrew.cli.display.follow import change_lines

        for line in change_lines(client.watch(found), with_progress=True):
            print(line, flush=True)
