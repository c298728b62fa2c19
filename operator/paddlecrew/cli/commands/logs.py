"""paddlecrew logs."""

import io
import sys
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import note
from paddlecrew.cli.options import GoneClaim, JobName, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.logs.lines import AGENT
from paddlecrew.names import DEFAULT_CLAIM


@on_cluster
def logs(
    client: Client,
    job: JobName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    rank: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this rank, with no prefix.")] = None,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Only trainer, pserver, prepare or finish.")] = None,
    tail: Annotated[int | None, typer.Option(min=-1, metavar="N", help="Only the last N lines of each rank.")] = None,
    from_volume: Annotated[
        bool, typer.Option("--from-volume", help="Read the volume, which also has what a node has rotated away.")
    ] = False,
    claim: GoneClaim = DEFAULT_CLAIM,
) -> None:
    """Print a job's output, over all its restarts.

    It comes from the pods while they have all of it, and from the volume once they or the job are gone.
    JOB may also be an output folder, as in models/speech.
    """
    lines = client.logs(
        job,
        rank=rank,
        role=role,
        follow=follow,
        tail=None if tail == -1 else tail,
        from_volume=from_volume,
        claim=claim,
    )
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.write_through:
        sys.stdout.reconfigure(write_through=False)  # PYTHONUNBUFFERED would cost a system call for each line.
    silent = True
    for line in lines:
        silent = False
        sys.stdout.write(f"{line if rank is None or line.source == AGENT else line.text}\n")
        if follow:
            sys.stdout.flush()
    sys.stdout.flush()
    if silent and tail != 0:
        note(f"No output{'' if rank is None and not role else ' from that rank'}; see `paddlecrew status {job}`.")
