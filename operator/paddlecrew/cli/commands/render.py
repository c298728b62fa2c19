"""paddlecrew render."""

from pathlib import Path
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import print_list, print_yaml
from paddlecrew.cli.options import Format, Settings, changes_from, on_cluster
from paddlecrew.client.client import Client


@on_cluster
def render(
    client: Client,
    file: Annotated[str, typer.Argument(metavar="FILE", hidden=True)],
    settings: Settings = None,
    output: Annotated[Format, typer.Option("--output", "-o", metavar="json|yaml", help="The form.")] = "yaml",
) -> None:
    """Print the pods that a job file would make, and create nothing.

    The chart's defaults are included if the cluster shows them to you. A FILE of - is standard input.
    """
    pods = client.render(Path("/dev/stdin" if file == "-" else file), changes=changes_from(settings))
    if output == "json":
        print_list(pods, output)
    else:
        print_yaml(pods)
