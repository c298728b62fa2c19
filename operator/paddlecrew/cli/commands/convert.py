"""paddlecrew convert."""

from pathlib import Path
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import print_document, print_yaml
from paddlecrew.cli.options import Format, Settings, changes_from, on_cluster
from paddlecrew.client.client import Client


@on_cluster
def convert(
    client: Client,
    file: Annotated[str, typer.Argument(metavar="FILE", hidden=True)],
    settings: Settings = None,
    output: Annotated[Format, typer.Option("--output", "-o", metavar="json|yaml", help="The form.")] = "yaml",
) -> None:
    """Print the TrainingJob for Kubeflow's PaddleJob or PyTorchJob, or for paddle-operator's PaddleJob.

    \b
      paddlecrew convert pytorchjob.yaml > job.yaml
      paddlecrew convert paddlejob.yaml --set 'command=[python, train.py]'

    What has no equivalent is named on standard error. A container that relies on its image's entrypoint needs that as
    the command. A FILE of - is standard input. No cluster is needed.
    """
    job = client.convert(Path("/dev/stdin" if file == "-" else file), changes=changes_from(settings))
    if output == "json":
        print_document(job, output)
    else:
        print_yaml([job], compact=True)
