"""paddlecrew dashboard."""

import time
from typing import Annotated

import typer

from paddlecrew.cli.display.printing import note
from paddlecrew.cli.options import GoneClaim, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.names import DEFAULT_CLAIM


@on_cluster
def dashboard(
    client: Client,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="Default: any that is free.")] = 0,
    claim: GoneClaim = DEFAULT_CLAIM,
) -> None:
    """Serve a read-only page of the namespace's jobs, their curves and their logs, until Ctrl-C.

    Open the address that it prints. It works only on this machine, and has a secret in it.
    """
    from paddlecrew.cli.dashboard.server import Dashboard

    with Dashboard(client, claim, port) as server:
        print(server.address, flush=True)
        note(f"That page shows namespace {client.namespace}. Ctrl-C ends it.")
        while True:
            time.sleep(3600)
