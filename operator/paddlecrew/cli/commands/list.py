"""paddlecrew list."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from paddlecrew.cli.display.files import shown
from paddlecrew.cli.display.job_summary import describe_labels, describe_phase
from paddlecrew.cli.display.printing import age, note, print_list, print_table
from paddlecrew.cli.options import GoneClaim, Selector, on_cluster
from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError, InvalidError
from paddlecrew.names import DEFAULT_CLAIM

if TYPE_CHECKING:
    from paddlecrew.client.jobs.past_run import PastRun
    from paddlecrew.client.jobs.resource import StoredJob

_J = TypeVar("_J", bound="StoredJob")
Column = Callable[[Any], Any]
Form = Literal["wide", "name", "json", "yaml"]

_BEST = "best:"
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
    folder: Annotated[str | None, typer.Argument(metavar="FOLDER", hidden=True)] = None,
    selector: Selector = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    past: Annotated[bool, typer.Option("--past", help="The runs whose jobs are gone, from the volume.")] = False,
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
    metrics = list(dict.fromkeys(name for job in jobs for name in _metrics(job)))
    jobs = _sorted(jobs, sort_by or "name", {name: _metric(name) for name in metrics}, reverse)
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
        gpus = _gpus(client, jobs) if output else None
        _print(jobs, _columns(all_namespaces, labels, metrics if output else ranked, gpus))


def _list_runs(
    runs: list["PastRun"], claim: str, sort_by: str | None, reverse: bool, labels: list[str], output: Form | None
) -> None:
    metrics = list(dict.fromkeys(name for run in runs for name in run.metrics))
    judged = [name for name in metrics if any(_figure(name, "best")(run) is not None for run in runs)]
    figures = {name: _figure(name, "final") for name in metrics}
    figures |= {f"{_BEST}{name}": _figure(name, "best") for name in judged}
    runs = _sorted(runs, sort_by or "created", figures, reverse)
    if output in ("json", "yaml"):
        print_list((run.document for run in runs), output)
    elif not runs:
        note(f"No past runs found on the claim {claim}.")
    elif output == "name":
        print("\n".join(shown(run.metadata.name) for run in runs))
    else:
        ranked = [sort_by.removeprefix(_BEST)] if sort_by in figures else []
        chosen = metrics if output else ranked or judged or metrics
        _print(runs, _past_columns(labels, chosen, judged, wide=output is not None))


def _sorted(jobs: list[_J], sort_by: str, metrics: dict[str, Column], reverse: bool) -> list[_J]:
    """Those that lack the figure come last."""
    if not (key := _ORDERS.get(sort_by) or metrics.get(sort_by)):
        if not metrics:
            return jobs
        known = shown(", ".join([*metrics, *_ORDERS]))
        raise InvalidError(f"--sort-by: no job has reported {sort_by}; there are {known}")
    unranked = [job for job in jobs if key(job) is None]
    return sorted((job for job in jobs if key(job) is not None), key=key, reverse=reverse) + unranked


def _print(jobs: Sequence["StoredJob"], columns: list[tuple[str, Column]]) -> None:
    titles = [shown(title) for title, _ in columns]
    print_table([titles, *([_cell(value(job)) for _, value in columns] for job in jobs)])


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


def _figure(metric: str, which: str) -> Column:
    return lambda run: getattr(run.metrics.get(metric), which, None)


def _gpus(client: Client, jobs: Sequence["StoredJob"]) -> Column:
    from paddlecrew.client.jobs.gpus import wanted_gpus

    try:
        gpus = client.gpus(jobs)
    except ForbiddenError:
        note("The GPUs that jobs hold are not counted, as you may not list their pods.")
        return lambda job: f"?/{wanted}" if (wanted := wanted_gpus(job)) else None
    return lambda job: f"{own.held}/{own.wanted}" if (own := gpus[job.metadata.uid]).wanted else None


def _label_columns(labels: list[str]) -> list[tuple[str, Column]]:
    return [(name.rpartition("/")[2].upper(), _label(name)) for name in labels]


def _columns(namespaces: bool, labels: list[str], metrics: list[str], gpus: Column | None) -> list[tuple[str, Column]]:
    """Only a wide table has `gpus`."""
    columns: list[tuple[str, Column]] = [("NAMESPACE", lambda job: job.metadata.namespace)] if namespaces else []
    columns += [("NAME", _ORDERS["name"]), ("PHASE", _phase), ("RANKS", _ranks), ("PROGRESS", _progress)]
    if gpus or not metrics:
        columns.append(("RESTARTS", _ORDERS["restarts"]))
    columns.append(("AGE", lambda job: age(job.created)))
    columns += [("GPUS", gpus)] if gpus else []
    columns += _label_columns(labels)
    columns += [(name.upper(), _metric(name)) for name in metrics]
    return [*columns, ("MESSAGE", lambda job: job.status.message)] if gpus else columns


def _past_columns(labels: list[str], metrics: list[str], judged: list[str], wide: bool) -> list[tuple[str, Column]]:
    from paddlecrew.client.jobs.gpus import wanted_gpus

    columns: list[tuple[str, Column]] = [("NAME", _ORDERS["name"]), ("PHASE", _phase), ("PROGRESS", _progress)]
    columns.append(("ENDED", lambda run: f"{age(run.ended)} ago"))
    columns += [("GPUS", lambda run: wanted_gpus(run) or None)] if wide else []
    columns += _label_columns(labels)
    for name in metrics:
        columns.append((name.upper(), _figure(name, "final")))
        columns += [(f"{_BEST}{name}".upper(), _figure(name, "best"))] if name in judged else []
    columns.append(("FOLDER", lambda run: run.folder))
    columns += [("LABELS", describe_labels)] if wide or not labels else []
    return [*columns, ("MESSAGE", lambda run: run.status.message)] if wide else columns


def _cell(value: object) -> str:
    return "-" if value in (None, "") else f"{value:.5g}" if isinstance(value, float) else shown(str(value))
