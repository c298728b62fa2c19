"""paddlecrew plot."""

from pathlib import Path
from typing import Annotated

import typer

from paddlecrew.cli.options import Everything, GoneClaim, JobNames, Selector, check_choice, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError, NotFoundError
from paddlecrew.names import DEFAULT_CLAIM

_FORMATS = (".png", ".svg", ".pdf")
_MAKER = "paddlecrew plot"
# A PNG file has its notes before its pixels.
_NOTES_BYTES = 1024


@on_cluster
def plot(
    client: Client,
    jobs: JobNames = None,
    selector: Selector = None,
    everything: Everything = False,
    past: Annotated[bool, typer.Option("--past", help="With -l or --all: runs whose jobs are gone.")] = False,
    metric: Annotated[list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="Default: all.")] = None,
    rank: Annotated[int | None, typer.Option(min=0, metavar="N", help="Default: the lowest that reported.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf. Default: JOB.png.")
    ] = None,
    claim: GoneClaim = DEFAULT_CLAIM,
) -> None:
    """Draw the metrics of one or several jobs as a picture, and print its path.

    A JOB may also be an output folder, as in models/speech.
    """
    check_choice(jobs, selector, everything)
    if output and output.suffix.lower() not in _FORMATS:
        raise InvalidError(f"--output: must end in {', '.join(_FORMATS)}")
    if past:
        names = jobs or [run.folder for run in client.past(selector, claim=claim)]
    else:
        names = jobs or [job.metadata.name for job in client.list(selector)]
    if not names:
        why = f"the claim {claim} has no such runs" if past else f"namespace {client.namespace} has no such jobs"
        raise NotFoundError(why if past else f"{why}; --past draws those that are gone")
    output = output or _free(Path(f"{(len(names) == 1 and Path(names[0]).name) or 'jobs'}.png"))
    client.plot(*names, metrics=metric or (), rank=rank, claim=claim).savefig(output, metadata={"Creator": _MAKER})
    print(output)


def _free(default: Path) -> Path:
    """A picture of the user's may have the job's name too."""
    if default.exists() and not (default.is_file() and _MAKER.encode() in default.read_bytes()[:_NOTES_BYTES]):
        raise InvalidError(f"{default} exists, and was not drawn by this command; name the file to write with -o")
    return default
