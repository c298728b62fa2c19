"""paddlecrew list."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paddlecrew.cli.display.files import shown
from paddlecrew.cli.display.job_tables import (
    BEST,
    ORDERS,
    Column,
    cell,
    job_columns,
    metric_columns,
    past_columns,
    past_metric_columns,
    sorted_by,
)
from paddlecrew.cli.display.printing import note, print_list, print_table
from paddlecrew.cli.options import GoneClaim, Selector, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError, InvalidError
from paddlecrew.names import DEFAULT_CLAIM

if TYPE_CHECKING:
    from paddlecrew.client.jobs.past_run import PastRun
    from paddlecrew.client.jobs.resource import StoredJob

Form = Literal["wide", "name", "json", "yaml"]


@on_cluster
def list_jobs(
    client: Client,
    folder: Annotated[str | None, typer.Argument(metavar="FOLDER", hidden=True)] = None,
    selector: Selector = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    past: Annotated[bool, typer.Option("--past", help="The runs whose jobs are gone, from the volume.")] = False,
    sort_by: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help=f"Show a metric and sort by it, lowest first. Or: {', '.join(ORDERS)}."),
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", "-r", help="Highest first.")] = False,
    label_columns: Annotated[
        list[str] | None, typer.Option("--label-columns", "-L", metavar="LABEL", help="Show a label as a column.")
    ] = None,
    output: Annotated[
        Form | None, typer.Option("--output", "-o", metavar="FORM", help="wide, name, json or yaml.")
    ] = None,
    claim: GoneClaim = DEFAULT_CLAIM,
) -> None:
    """List jobs or past runs, or rank them by a metric.

    \b
      paddlecrew list -l sweep=lr --sort-by accuracy --reverse -L lr
      paddlecrew list --past --sort-by best:accuracy --reverse

    With --past, FOLDER is where on the volume to look. -o wide adds the GPUs that each job holds and wants.
    """
    if past and all_namespaces:
        raise InvalidError("--past reads one claim, and so cannot go with -A")
    if folder is not None and not past:
        raise InvalidError("a folder needs --past; for one job, use `paddlecrew status JOB`")
    labels = [label for each in label_columns or [] for label in each.split(",")]
    if past:
        runs = client.past(selector, folder=folder or ".", claim=claim)
        _list_runs(runs, claim, sort_by, reverse, labels, output)
        return
    jobs = client.list(selector, all_namespaces=all_namespaces)
    metrics = metric_columns(jobs)
    jobs = sorted_by(jobs, sort_by or "name", metrics, reverse)
    if all_namespaces and not sort_by:
        jobs.sort(key=lambda job: job.metadata.namespace)
    if output in ("json", "yaml"):
        print_list((job.document for job in jobs), output)
    elif not jobs:
        note("No jobs found" + ("." if all_namespaces else f" in namespace {client.namespace}."))
    elif output == "name":
        print("\n".join(job.metadata.name for job in jobs))
    else:
        ranked = [sort_by] if sort_by and sort_by not in ORDERS else []
        gpus = _gpus(client, jobs) if output else None
        _print(jobs, job_columns(all_namespaces, labels, list(metrics) if output else ranked, gpus))


def _list_runs(
    runs: list["PastRun"], claim: str, sort_by: str | None, reverse: bool, labels: list[str], output: Form | None
) -> None:
    metrics = list(dict.fromkeys(name for run in runs for name in run.metrics))
    figures = past_metric_columns(runs)
    judged = [name for name in metrics if f"{BEST}{name}" in figures]
    runs = sorted_by(runs, sort_by or "created", figures, reverse)
    if output in ("json", "yaml"):
        print_list((run.document for run in runs), output)
    elif not runs:
        note(f"No past runs found on the claim {claim}.")
    elif output == "name":
        print("\n".join(shown(run.metadata.name) for run in runs))
    else:
        ranked = [sort_by.removeprefix(BEST)] if sort_by in figures else []
        chosen = metrics if output else ranked or judged or metrics
        _print(runs, past_columns(labels, chosen, judged, wide=output is not None))


def _print(jobs: Sequence["StoredJob"], columns: list[tuple[str, Column]]) -> None:
    titles = [shown(title) for title, _ in columns]
    print_table([titles, *([cell(value(job)) for _, value in columns] for job in jobs)])


def _gpus(client: Client, jobs: Sequence["StoredJob"]) -> Column:
    from paddlecrew.client.jobs.gpus import wanted_gpus

    try:
        gpus = client.gpus(jobs)
    except ForbiddenError:
        note("The GPUs that jobs hold are not counted, as you may not list their pods.")
        return lambda job: f"?/{wanted}" if (wanted := wanted_gpus(job)) else None
    return lambda job: f"{own.held}/{own.wanted}" if (own := gpus[job.metadata.uid]).wanted else None
