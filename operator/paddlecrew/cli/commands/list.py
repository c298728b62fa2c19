"""paddlecrew list. It reads plain documents, as the typed models are slow to load."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

from paddlecrew.cli.display.printing import age, note, print_list, print_table
from paddlecrew.cli.options import Selector, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError
from paddlecrew.client.jobs.resource import phase_of
from paddlecrew.kube.api import Json

Column = Callable[[Json], Any]


class Form(StrEnum):
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


def _status(job: Json, *path: str) -> Any:
    value = job.get("status")
    for part in path:
        value = (value or {}).get(part)
    return value


_ORDERS: dict[str, Column] = {
    "name": lambda job: job["metadata"]["name"],
    "phase": phase_of,
    "created": lambda job: job["metadata"]["creationTimestamp"],
    "step": lambda job: _status(job, "progress", "step"),
    "restarts": lambda job: _status(job, "restarts"),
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
    jobs = client.documents(selector, all_namespaces=all_namespaces)
    metrics = list(dict.fromkeys(name for job in jobs for name in _status(job, "progress", "metrics") or ()))
    if sort_by and metrics and sort_by not in metrics and sort_by not in _ORDERS:
        raise InvalidError(f"--sort-by: no job has reported {sort_by}; there are {', '.join([*metrics, *_ORDERS])}")
    key = _ORDERS.get(sort_by or "name") or _metric(sort_by or "")
    unranked = [job for job in jobs if key(job) is None]
    jobs = sorted((job for job in jobs if key(job) is not None), key=key, reverse=reverse) + unranked
    if all_namespaces and not sort_by:
        jobs.sort(key=lambda job: job["metadata"]["namespace"])
    if output in (Form.JSON, Form.YAML):
        print_list(jobs, output)
    elif not jobs:
        note("No jobs found" + ("." if all_namespaces else f" in namespace {client.namespace}."))
    elif output == Form.NAME:
        print("\n".join(job["metadata"]["name"] for job in jobs))
    else:
        ranked = [sort_by] if sort_by and sort_by not in _ORDERS else []
        labels = [label for each in label_columns or [] for label in each.split(",")]
        columns = _columns(all_namespaces, labels, metrics if output else ranked, wide=output is not None)
        print_table([[title for title, _ in columns], *([_cell(value(job)) for _, value in columns] for job in jobs)])


def _metric(name: str) -> Column:
    return lambda job: _status(job, "progress", "metrics", name)


def _label(name: str) -> Column:
    return lambda job: job["metadata"].get("labels", {}).get(name)


def _phase(job: Json) -> str:
    phase, reason = phase_of(job), _status(job, "reason")
    return f"{phase} ({reason})" if reason and reason not in ("Completed", "Suspended", "Starting") else phase


def _ranks(job: Json) -> str | None:
    ranks = _status(job, "ranks") or {}
    return f"{ranks.get('running', 0) + ranks.get('succeeded', 0)}/{ranks['total']}" if ranks.get("total") else None


def _progress(job: Json) -> str | None:
    progress = _status(job, "progress") or {}
    for word, total in (("pass", "passes"), ("step", "steps")):
        if word in progress:
            return f"{word} {progress[word]}" + (f"/{progress[total]}" if progress.get(total) else "")
    return None


def _columns(namespaces: bool, labels: list[str], metrics: list[str], wide: bool) -> list[tuple[str, Column]]:
    columns: list[tuple[str, Column]] = [("NAMESPACE", lambda job: job["metadata"]["namespace"])] if namespaces else []
    columns += [("NAME", _ORDERS["name"]), ("PHASE", _phase), ("RANKS", _ranks), ("PROGRESS", _progress)]
    if wide or not metrics:
        columns.append(("RESTARTS", _ORDERS["restarts"]))
    columns.append(("AGE", lambda job: age(datetime.fromisoformat(job["metadata"]["creationTimestamp"]))))
    columns += [(name.rpartition("/")[2].upper(), _label(name)) for name in labels]
    columns += [(name.upper(), _metric(name)) for name in metrics]
    return [*columns, ("MESSAGE", lambda job: _status(job, "message"))] if wide else columns


def _cell(value: object) -> str:
    return "-" if value in (None, "") else f"{value:.5g}" if isinstance(value, float) else str(value)
