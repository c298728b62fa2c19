"""paddlecrew list."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from paddlecrew.cli.display.job_summary import describe_phase
from paddlecrew.cli.display.printing import age, note, print_list, print_table
from paddlecrew.cli.options import Selector, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError

if TYPE_CHECKING:
    from paddlecrew.client.jobs.resource import StoredJob

Column = Callable[["StoredJob"], Any]
Form = Literal["wide", "name", "json", "yaml"]

_ORDERS: dict[str, Column] = {
    "name": lambda job: job.metadata.name,
    "phase": lambda job: job.status.phase,
    "created": lambda job: job.created,
    "step": lambda job: job.status.progress and job.status.progress.step,
    "restarts": lambda job: job.status.restarts if job.document.get("status") else None,
}


@on_cluster
def list_jobs(
    client: Client,
    selector: Selector = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    sort_by: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help=f"Show a metric and sort by it, lowest first. Or: {', '.join(_ORDERS)}."),
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", "-r", help="Highest first.")] = False,
    label_columns: Annotated[
        list[str] | None, typer.Option("--label-columns", "-L", metavar="LABEL", help="Show a label as a column.")
    ] = None,
    output: Annotated[
        Form | None, typer.Option("--output", "-o", metavar="FORM", help="wide, name, json or yaml.")
    ] = None,
) -> None:
    """List jobs, or rank them by a metric.

    \b
      paddlecrew list -l sweep=lr --sort-by accuracy --reverse -L lr
    """
    jobs = client.list(selector, all_namespaces=all_namespaces)
    metrics = list(dict.fromkeys(name for job in jobs for name in _metrics(job)))
    if sort_by and metrics and sort_by not in metrics and sort_by not in _ORDERS:
        raise InvalidError(f"--sort-by: no job has reported {sort_by}; there are {', '.join([*metrics, *_ORDERS])}")
    key = _ORDERS.get(sort_by or "name") or _metric(sort_by or "")
    unranked = [job for job in jobs if key(job) is None]
    jobs = sorted((job for job in jobs if key(job) is not None), key=key, reverse=reverse) + unranked
    if all_namespaces and not sort_by:
        jobs.sort(key=lambda job: job.metadata.namespace)
    if output in ("json", "yaml"):
        print_list((job.document for job in jobs), output)
    elif not jobs:
        note("No jobs found" + ("." if all_namespaces else f" in namespace {client.namespace}."))
    elif output == "name":
        print("\n".join(job.metadata.name for job in jobs))
    else:
        ranked = [sort_by] if sort_by and sort_by not in _ORDERS else []
        labels = [label for each in label_columns or [] for label in each.split(",")]
        columns = _columns(all_namespaces, labels, metrics if output else ranked, wide=output is not None)
        print_table([[title for title, _ in columns], *([_cell(value(job)) for _, value in columns] for job in jobs)])


def _metrics(job: "StoredJob") -> dict[str, float]:
    return job.status.progress.metrics if job.status.progress else {}


def _metric(name: str) -> Column:
    return lambda job: _metrics(job).get(name)


def _label(name: str) -> Column:
    return lambda job: (job.metadata.labels or {}).get(name)


def _phase(job: "StoredJob") -> str:
    return job.status.phase if job.status.reason in ("Suspended", "Starting") else describe_phase(job.status)


def _ranks(job: "StoredJob") -> str | None:
    ranks = job.status.ranks
    return f"{ranks.running + ranks.succeeded}/{ranks.total}" if ranks.total else None


def _progress(job: "StoredJob") -> str | None:
    if progress := job.status.progress:
        for word, done, total in (("pass", progress.pass_, progress.passes), ("step", progress.step, progress.steps)):
            if done is not None:
                return f"{word} {done}" + (f"/{total}" if total else "")
    return None


def _columns(namespaces: bool, labels: list[str], metrics: list[str], wide: bool) -> list[tuple[str, Column]]:
    columns: list[tuple[str, Column]] = [("NAMESPACE", lambda job: job.metadata.namespace)] if namespaces else []
    columns += [("NAME", _ORDERS["name"]), ("PHASE", _phase), ("RANKS", _ranks), ("PROGRESS", _progress)]
    if wide or not metrics:
        columns.append(("RESTARTS", _ORDERS["restarts"]))
    columns.append(("AGE", lambda job: age(job.created)))
    columns += [(name.rpartition("/")[2].upper(), _label(name)) for name in labels]
    columns += [(name.upper(), _metric(name)) for name in metrics]
    return [*columns, ("MESSAGE", lambda job: job.status.message)] if wide else columns


def _cell(value: object) -> str:
    return "-" if value in (None, "") else f"{value:.5g}" if isinstance(value, float) else str(value)
