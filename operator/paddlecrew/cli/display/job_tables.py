"""The tables of jobs and of past runs, for `list` and for the dashboard."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from paddlecrew.client.errors import InvalidError

from .files import shown
from .job_summary import describe_labels, describe_phase
from .printing import age

if TYPE_CHECKING:
    from paddlecrew.client.jobs.past_run import PastRun
    from paddlecrew.client.jobs.resource import StoredJob

_J = TypeVar("_J", bound="StoredJob")
Column = Callable[[Any], Any]

BEST = "best:"
ORDERS: dict[str, Column] = {
    "name": lambda job: job.metadata.name,
    "phase": lambda job: job.status.phase,
    "created": lambda job: job.created,
    "step": lambda job: job.status.progress and job.status.progress.step,
    "restarts": lambda job: job.status.restarts if job.document.get("status") else None,
}


def metric_columns(jobs: Sequence["StoredJob"]) -> dict[str, Column]:
    return {name: _metric(name) for job in jobs for name in _metrics(job)}


def past_metric_columns(runs: Sequence["PastRun"]) -> dict[str, Column]:
    """The final value of each metric, and then the best of those that have one."""
    names = dict.fromkeys(name for run in runs for name in run.metrics)
    judged = [name for name in names if any(_figure(name, "best")(run) is not None for run in runs)]
    return {name: _figure(name, "final") for name in names} | {
        f"{BEST}{name}": _figure(name, "best") for name in judged
    }


def sorted_by(jobs: list[_J], sort_by: str, metrics: dict[str, Column], reverse: bool) -> list[_J]:
    """Those that lack the figure come last."""
    if not (key := ORDERS.get(sort_by) or metrics.get(sort_by)):
        if not metrics:
            return jobs
        known = shown(", ".join([*metrics, *ORDERS]))
        raise InvalidError(f"--sort-by: no job has reported {sort_by}; there are {known}")
    unranked = [job for job in jobs if key(job) is None]
    return sorted((job for job in jobs if key(job) is not None), key=key, reverse=reverse) + unranked


def _metrics(job: "StoredJob") -> dict[str, float]:
    return job.status.progress.metrics if job.status.progress else {}


def _metric(name: str) -> Column:
    return lambda job: _metrics(job).get(name)


def _label(name: str) -> Column:
    return lambda job: (job.metadata.labels or {}).get(name)


def short_phase(job: "StoredJob") -> str:
    return job.status.phase if job.status.reason in ("Suspended", "Starting") else describe_phase(job.status)


def ranks_of(job: "StoredJob") -> str | None:
    ranks = job.status.ranks
    return f"{ranks.running + ranks.succeeded}/{ranks.total}" if ranks.total else None


def position_of(job: "StoredJob") -> str | None:
    if progress := job.status.progress:
        for word, done, total in (("pass", progress.pass_, progress.passes), ("step", progress.step, progress.steps)):
            if done is not None:
                return f"{word} {done}" + (f"/{total}" if total else "")
    return None


def _figure(metric: str, which: str) -> Column:
    return lambda run: getattr(run.metrics.get(metric), which, None)


def _label_columns(labels: list[str]) -> list[tuple[str, Column]]:
    return [(name.rpartition("/")[2].upper(), _label(name)) for name in labels]


def job_columns(
    namespaces: bool, labels: list[str], metrics: list[str], gpus: Column | None
) -> list[tuple[str, Column]]:
    """Only a wide table has `gpus`."""
    columns: list[tuple[str, Column]] = [("NAMESPACE", lambda job: job.metadata.namespace)] if namespaces else []
    columns += [("NAME", ORDERS["name"]), ("PHASE", short_phase), ("RANKS", ranks_of), ("PROGRESS", position_of)]
    if gpus or not metrics:
        columns.append(("RESTARTS", ORDERS["restarts"]))
    columns.append(("AGE", lambda job: age(job.created)))
    columns += [("GPUS", gpus)] if gpus else []
    columns += _label_columns(labels)
    columns += [(name.upper(), _metric(name)) for name in metrics]
    return [*columns, ("MESSAGE", lambda job: job.status.message)] if gpus else columns


def past_columns(labels: list[str], metrics: list[str], judged: list[str], wide: bool) -> list[tuple[str, Column]]:
    from paddlecrew.client.jobs.gpus import wanted_gpus

    columns: list[tuple[str, Column]] = [("NAME", ORDERS["name"]), ("PHASE", short_phase), ("PROGRESS", position_of)]
    columns.append(("ENDED", lambda run: f"{age(run.ended)} ago"))
    columns += [("GPUS", lambda run: wanted_gpus(run) or None)] if wide else []
    columns += _label_columns(labels)
    for name in metrics:
        columns.append((name.upper(), _figure(name, "final")))
        columns += [(f"{BEST}{name}".upper(), _figure(name, "best"))] if name in judged else []
    columns.append(("FOLDER", lambda run: run.folder))
    columns += [("LABELS", describe_labels)] if wide or not labels else []
    return [*columns, ("MESSAGE", lambda run: run.status.message)] if wide else columns


def cell(value: object) -> str:
    return "-" if value in (None, "") else f"{value:.5g}" if isinstance(value, float) else shown(str(value))
