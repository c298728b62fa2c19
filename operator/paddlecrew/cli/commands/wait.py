"""paddlecrew wait."""

from typing import Annotated, cast, get_args

import typer

from paddlecrew.api.status import Phase
from paddlecrew.cli.display.job_summary import headline, warning_lines
from paddlecrew.cli.display.printing import note, print_document, print_list
from paddlecrew.cli.options import Everything, JobNames, Output, Selector, check_choice, on_cluster, seconds
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError


@on_cluster
def wait(
    client: Client,
    jobs: JobNames = None,
    selector: Selector = None,
    everything: Everything = False,
    until: Annotated[str, typer.Option("--for", metavar="PHASE", help="Such as Running or Suspended.")] = "Succeeded",
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="Give up after this long, as in 90s or 2h. Default: never.")
    ] = None,
    output: Output = None,
) -> None:
    """Wait for jobs to end, and print a line for each as it does.

    Exits 0 if all succeeded, 1 if any failed, 3 if one is missing or was deleted, and 124 after the timeout.
    """
    check_choice(jobs, selector, everything)
    phase = until.removeprefix("condition=").capitalize()
    if phase not in get_args(Phase):
        raise InvalidError(f"--for: the phases are {', '.join(get_args(Phase))}")
    limit = None if timeout is None else seconds(timeout)
    arrived = []
    for job in client.as_completed(jobs or None, selector=selector, timeout=limit, until=cast(Phase, phase)):
        arrived.append(job)
        for line in warning_lines(job):
            note(line)
        if output:
            note(headline(job))
        else:
            print(headline(job), flush=True)
    if output and jobs and len(jobs) == 1:
        print_document(arrived[0].document, output)
    elif output:
        print_list((job.document for job in arrived), output)
    # A job that has succeeded has also run.
    good = (phase, "Succeeded") if phase == "Running" else (phase,)
    raise typer.Exit(0 if all(job.status.phase in good for job in arrived) else 1)
