"""paddlecrew run. `cli/local_run.py` does the work, and is not loaded for --help."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A TrainingJob, a PaddleJob or a PyTorchJob.")],
    volume: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            exists=True,
            help="The folder that stands in for the volume. Default: this one.",
        ),
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="CLAIM=DIR", help="The folder for one of spec.datasets.")
    ] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Go on from what the last run saved, in the job's volume.output.")
    ] = False,
    output: Annotated[
        Literal["json"] | None, typer.Option("--output", "-o", help="Print the final resource, and all else on stderr.")
    ] = None,
) -> None:
    """Run a job file on this machine, as processes.

    Exits 0 if the job succeeded, 1 if it failed, 2 if it was refused, and 130 if it was interrupted.
    """
    if sys.platform != "linux":
        typer.echo("paddlecrew run needs Linux. On Windows use WSL, and on macOS a Linux container.", err=True)
        raise typer.Exit(2)
    if file.is_dir() or file.suffix in (".py", ".sh"):
        typer.echo(f"{file}: is no job file; `paddlecrew template hello` prints one to put your command in", err=True)
        raise typer.Exit(2)
    # Imports and schemas make much and free little, so looking for garbage meanwhile only delays the start.
    gc.disable()
    from paddlecrew.cli.local_run import run_file

    datasets = {}
    for claim, _, folder in (each.partition("=") for each in dataset or []):
        if not folder or not Path(folder).expanduser().is_dir():
            raise typer.BadParameter(f"{claim} needs an existing folder, as in {claim}=DIR", param_hint="--dataset")
        datasets[claim] = Path(folder).expanduser()
    raise typer.Exit(run_file(file, volume, datasets, as_json=output is not None, retry=retry))
