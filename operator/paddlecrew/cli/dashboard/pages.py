"""Asks the SDK for what each page shows. The templates escape all of it."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlencode

import jinja2

from paddlecrew.api.jobfile.validation import NOT_STORED, dotted, leaves
from paddlecrew.cli.display import files, job_details, job_summary, job_tables, printing
from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError, InvalidError
from paddlecrew.client.jobs.gpus import wanted_gpus
from paddlecrew.client.jobs.past_run import PastRun, reference_to
from paddlecrew.client.jobs.resource import StoredJob
from paddlecrew.client.metrics.history import History, sketch_of
from paddlecrew.client.metrics.past_runs import summarize
from paddlecrew.coordinator.text import plain

from . import charts

_ROWS, _METRIC_COLUMNS = 100, 4
_MOST_PODS, _MOST_RANK_MARKS = 32, 512
_LOG_LINES, _LONGEST_LOG_LINE = 300, 2000


@dataclass(frozen=True)
class Request:
    client: Client
    claim: str
    query: dict[str, list[str]]
    # What the SDK has warned of meanwhile.
    notes: list[str]

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[-1].strip()

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text and not (text.isdecimal() and len(text) < 10):
            raise InvalidError(f"{name}: must be a whole number")
        return int(text) if text else None

    def changed(self, **changes: object) -> str:
        """The address of this page with other parameters."""
        return link("", **(self.query | changes))


def link(page: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{page}?{urlencode(given, doseq=True, errors='replace')}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"details": job_details, "summary": job_summary, "tables": job_tables, "charts": charts}
    environment.globals |= {"link": link, "reference_to": reference_to, "wanted_gpus": wanted_gpus}
    environment.filters |= {"age": printing.age, "span": printing.span, "cell": job_tables.cell}
    environment.filters |= {"plain": plain, "shown": files.shown}
    environment.tests["past"] = lambda job: isinstance(job, PastRun)
    return environment


def render(template: str, request: Request, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(request=request, **values)


def _jobs(request: Request) -> str:
    jobs = request.client.list()
    return _table(request, jobs, job_tables.metric_columns(jobs), past=False)


def _past(request: Request) -> str:
    runs = request.client.past(claim=request.claim)
    return _table(request, runs, job_tables.past_metric_columns(runs), past=True)


def _table(request: Request, jobs: Sequence[StoredJob], metrics: dict[str, job_tables.Column], past: bool) -> str:
    words, phase, order = request.text("find").lower().split(), request.text("phase"), request.text("sort")
    found = [job for job in jobs if all(word in _searched_text(job) for word in words)]
    phases = Counter(job.status.phase for job in found)
    # The job that reported it may be gone by now.
    order = order if order in metrics or order in job_tables.ORDERS else ""
    chosen = [job for job in found if phase in ("", job.status.phase)]
    chosen = job_tables.sorted_by(chosen, order or "created", metrics, bool(request.text("reverse")) or not order)
    pages = max(1, math.ceil(len(chosen) / _ROWS))
    page = min(request.number("page") or 1, pages)
    rows = chosen[(page - 1) * _ROWS : page * _ROWS]
    filled = {name: sum(column(job) is not None for job in rows) for name, column in metrics.items()}
    names = sorted(filter(filled.get, filled), key=lambda name: (name != order, -filled[name]))[:_METRIC_COLUMNS]
    columns = {name: column for name, column in metrics.items() if name in names}
    counts = {"total": len(jobs), "phases": phases, "page": page, "pages": pages}
    return render("jobs", request, rows=rows, columns=columns, order=order, past=past, **counts)


def _searched_text(job: StoredJob) -> str:
    return f"{job.metadata.name} {reference_to(job)} {job_summary.describe_labels(job)}".lower()


def _job(request: Request) -> str:
    job = request.client.lookup(request.text("name"), claim=request.claim)
    status, name = job.status, reference_to(job)
    culprit = status.last_failure if status.phase == "Failed" else None
    role = (
        request.text("role")
        or (culprit and culprit.role)
        or {"Preparing": "prepare", "Finishing": "finish"}.get(status.phase)
    )
    rank = request.number("rank")
    each = 2 ** max(0, math.ceil(math.log2(max(1, status.ranks.total) / _MOST_RANK_MARKS)))
    return render(
        "job",
        request,
        job=job,
        name=name,
        panels=charts.panels({name: sketch_of(job)}),
        attempts=charts.attempts(status, time.time()),
        marks=job_details.rank_map(status.ranks, each),
        ranks_to_a_mark=each,
        pods=[] if isinstance(job, PastRun) else job_details.few_pods(request.client, job, _MOST_PODS),
        role=role or "trainer",
        rank=((culprit and culprit.rank) or 0) if rank is None else rank,
    )


def _curves(request: Request) -> str:
    return render("curves", request, panels=charts.panels(_histories(request, [request.text("name")])))


def _histories(request: Request, names: list[str]) -> dict[str, History]:
    try:
        return request.client.histories(*names, claim=request.claim)
    except ForbiddenError as error:
        request.notes.append(f"Only the short curve from status is known: {error}")
        return {name: sketch_of(request.client.get(name)) for name in names}


def _logs(request: Request) -> str:
    rank, role = request.number("rank") or 0, request.text("role") or None
    lines = request.client.logs(request.text("name"), rank=rank, role=role, tail=_LOG_LINES, claim=request.claim)
    return render("logs", request, lines=[(each.source, _cut(plain(each.text))) for each in lines], most=_LOG_LINES)


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LOG_LINE else f"{line[:_LONGEST_LOG_LINE]} …"


def _compare(request: Request) -> str:
    names = list(dict.fromkeys(request.query.get("run", [])))
    if not 0 < len(names) <= charts.MOST_RUNS:
        raise InvalidError(f"tick from 1 to {charts.MOST_RUNS} jobs or past runs to compare")
    jobs = {reference_to(job): job for job in (request.client.lookup(name, claim=request.claim) for name in names)}
    histories = _histories(request, list(jobs))
    summaries = list(map(summarize, jobs.values(), histories.values()))
    return render(
        "compare",
        request,
        jobs=jobs,
        panels=charts.panels(histories),
        metrics={name: [each.get(name) for each in summaries] for summary in summaries for name in summary},
        differences=_differences(list(jobs.values())),
    )


def _differences(jobs: list[StoredJob]) -> dict[str, list[object]]:
    """The fields of their specs that are known to differ. Variables go by their names, as in --set."""
    specs = [dict(job.document.get("spec", {})) for job in jobs]
    for spec, job in zip(specs, jobs, strict=True):
        spec["env"] = {each.name: each.value for each in job.spec.env or []}
    fields = [dict(leaves(spec, ())) for spec in specs]
    rows = {path: [each.get(path) for each in fields] for own in fields for path in own}
    return {dotted(path): values for path, values in rows.items() if len(set(values) - {NOT_STORED}) > 1}


PAGES: dict[str, Callable[[Request], str]] = {
    "": _jobs,
    "past": _past,
    "job": _job,
    "curves": _curves,
    "logs": _logs,
    "compare": _compare,
}
