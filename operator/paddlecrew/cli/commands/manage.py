"""paddlecrew suspend, resume, scale, update and delete."""

from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from paddlecrew.cli.display.printing import note
from paddlecrew.cli.options import (
    Everything,
    JobName,
    JobNames,
    Selector,
    Settings,
    changes_from,
    check_choice,
    on_cluster,
    option,
)
from paddlecrew.client.client import Client
from paddlecrew.client.errors import PaddlecrewError


def _chosen(client: Client, names: list[str] | None, selector: str | None, everything: bool, ended: bool) -> list[str]:
    check_choice(names, selector, everything)
    if names:
        return names
    found = [job.metadata.name for job in client.list(selector) if ended or not job.status.finished]
    if not found:
        note(f"No such jobs in namespace {client.namespace}.")
    return found


def _each(names: list[str], action: Callable[[str], object], done: str) -> NoReturn:
    """As kubectl does, it goes on to the other jobs after an error."""
    code = 0
    for name in names:
        try:
            action(name)
        except PaddlecrewError as error:
            note(f"error: {error}")
            code = code or error.exit_code
        else:
            print(f"{name} {done}", flush=True)
    raise typer.Exit(code)


@on_cluster
def suspend(client: Client, jobs: JobNames = None, selector: Selector = None, everything: Everything = False) -> None:
    """Have the ranks save and stop, and free every pod.

    It returns at once; `paddlecrew wait JOB --for Suspended` waits until they have.
    """
    _each(_chosen(client, jobs, selector, everything, ended=False), client.suspend, "suspended")


@on_cluster
def resume(
    client: Client,
    jobs: JobNames = None,
    selector: Selector = None,
    everything: Everything = False,
    settings: Settings = None,
) -> None:
    """Let suspended jobs go on from their checkpoints, with any field changed."""
    changes = changes_from(settings)
    names = _chosen(client, jobs, selector, everything, ended=False)
    _each(names, lambda name: client.resume(name, changes=changes), "resumed")


@on_cluster
def scale(
    client: Client,
    job: JobName,
    replicas: Annotated[int, typer.Option(metavar="N", help="The new number of trainer pods.", show_default=False)],
) -> None:
    """Restart a job's ranks on more or fewer pods, from its checkpoint."""
    client.scale(job, replicas)
    print(f"{job} scaled to {replicas}")


@on_cluster
def update(
    client: Client,
    jobs: JobNames = None,
    selector: Selector = None,
    everything: Everything = False,
    settings: Annotated[
        list[str] | None, option("PATH=VALUE", "Set a field, as in activeDeadlineSeconds=3600.", "--set")
    ] = None,
) -> None:
    """Change fields of jobs, also while they run.

    \b
      paddlecrew update speech --set recovery.maxRestarts=10

    Given a field that changes only while a job is suspended, it names those that may change now.
    """
    changes = changes_from(settings)
    names = _chosen(client, jobs, selector, everything, ended=False)
    _each(names, lambda name: client.update(name, changes), "updated")


@on_cluster
def delete(
    client: Client,
    jobs: JobNames = None,
    selector: Selector = None,
    everything: Everything = False,
    work: Annotated[
        bool, typer.Option("--work", help="Also remove their copies of the code. What they wrote there stays.")
    ] = False,
) -> None:
    """Delete jobs and their pods. Their logs, checkpoints and models stay on the volume."""
    names = _chosen(client, jobs, selector, everything, ended=True)
    if not work:
        _each(names, client.delete, "deleted")
    removed = client.delete_with_work(*names)
    print(*(f"{name} deleted\n" for name in names), *(f"{path} removed\n" for path in removed), sep="", end="")
