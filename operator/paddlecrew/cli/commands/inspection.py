"""paddlecrew top, stacks and exec."""

import signal
import sys
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import note, print_document, print_table
from paddlecrew.cli.options import Format, JobName, on_cluster, seconds
from paddlecrew.client.client import Client

Role = Annotated[str | None, typer.Option(metavar="NAME", help="trainer, pserver, prepare or finish.")]


@on_cluster
def top(
    client: Client,
    job: JobName,
    everything: Annotated[bool, typer.Option("--all", help="Every rank of a large job.")] = False,
    output: Annotated[
        Format | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print all figures of all ranks.")
    ] = None,
) -> None:
    """Show where the time of each rank's steps goes, and its use of CPU, memory and GPUs.

    The slow rank is the one that does not wait. Of a large job, only the ranks that differ most are shown.
    """
    from paddlecrew.cli.display.top import table

    ranks = client.top(job)
    if output:
        print_document({"ranks": [each._asdict() for each in ranks]}, output)
        return
    rows, left_out = table(ranks, everything)
    print_table(rows)
    if left_out:
        note(left_out)


@on_cluster
def stacks(
    client: Client,
    job: JobName,
    rank: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this rank.")] = None,
    role: Role = None,
    threads: Annotated[bool, typer.Option("--threads", help="Print all threads, and not only main ones.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also ask a process that this may crash.")] = False,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long to wait for a pod.")] = "15s",
) -> None:
    """Print the Python stacks of a running job's ranks, with equal ones grouped.

    The job goes on. A rank that gives no stack is named at the end, with the reason. Exits 1 if none gave one.
    """
    from paddlecrew.cli.display.stacks import paragraphs

    found = client.stacks(job, rank=rank, role=role, force=force, timeout=seconds(timeout))
    print("\n\n".join(paragraphs(found, threads)))
    raise typer.Exit(0 if found.groups else 1)


@on_cluster
def execute(
    client: Client,
    job: JobName,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    rank: Annotated[int, typer.Option(min=0, metavar="N", help="Whose folder and variables.")] = 0,
    role: Role = None,
) -> None:
    """Run a command, or else a shell, with the folder and the variables of a running rank.

    It gets your terminal or your input, and its exit code is this command's. What it leaves running ends with it.
    It shares the pod's memory and GPUs with the ranks. Put -- before it, as in: exec JOB --rank 2 -- ls -l
    """
    # To leave the terminal as it was.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    raise typer.Exit(client.exec(job, command or (), rank=rank, role=role, attach=True).returncode)
