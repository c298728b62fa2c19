"""The runs whose jobs are gone, each with the final and the best value of its metrics."""

import re

from paddlecrew.agent.metrics.metric_names import SCORES
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import Progress
from paddlecrew.client.data import Data
from paddlecrew.client.errors import InvalidError, NotFoundError, PaddlecrewError
from paddlecrew.client.jobs.output_folder import folder_of
from paddlecrew.client.jobs.past_run import MetricSummary, PastRun
from paddlecrew.client.jobs.resource import Jobs, StoredJob
from paddlecrew.client.jobs.run_search import FoundRun, RunSearch
from paddlecrew.coordinator.text import plain
from paddlecrew.manifests.selectors import parse_selector, selects
from paddlecrew.protocol import curves
from paddlecrew.staging.volume import Volume

from .history import History, lines_of, parse_history

_LOWER_IS_BETTER = {"loss", "cost", "error", "err", "nll", "ppl", "perplexity", "wer", "cer", "mae", "mse", "rmse"}
_HIGHER_IS_BETTER = SCORES | {"score", "reward", "ap", "auroc", "rouge", "ndcg"}


def past_runs(jobs: Jobs, selector: str | None, top: str, claim: str) -> list[PastRun]:
    try:
        wanted = parse_selector(selector or "")
    except ValueError as error:
        raise InvalidError(str(error)) from None
    with Data(jobs.connection, claim) as data:
        found = RunSearch(jobs, data, claim).all_in(top)
        return _with_metrics(data, [each for each in found if selects(wanted, each.run.metadata.labels or {})])


def past_run(jobs: Jobs, name: str, claim: str) -> StoredJob:
    """A folder may also be that of a job that is still there."""
    with Data(jobs.connection, claim) as data:
        try:
            found = RunSearch(jobs, data, claim).find(name)
        except PaddlecrewError as error:
            if "/" in name or isinstance(error, NotFoundError):
                raise
            raise NotFoundError(f"{jobs.missing(name)}. The volume could not be searched for it: {error}") from None
        there = [job for job in jobs.find() if folder_of(job) == folder_of(found.run)] if "/" in name else []
        alive = [job for job in there if not job.status.finished or job.stem == found.run.stem]
        return alive[0] if alive else _with_metrics(data, [found])[0]


def _with_metrics(data: Volume, found: list[FoundRun]) -> list[PastRun]:
    having = [each for each in found if each.history]
    data.read_each(
        [each.history for each in having],
        lambda at, chunks: _add_history(having[at].run, parse_history(lines_of(chunks))),
    )
    return [each.run for each in found]


def summarize(job: TrainingJob, history: History) -> dict[str, MetricSummary]:
    # The history is thinned out, and may lack the last value.
    finals = job.status.progress.metrics if job.status.progress else {}
    summaries = {name: MetricSummary(value) for name, value in finals.items()}
    for name, points in history.curves.items():
        final = finals.get(name, points[-1][1])
        values = [final, *(value for _, value in points)]
        lowest, highest = min(values), max(values)
        words = {*re.findall(r"[a-z]+", name.lower()), *re.findall(r"[a-z]+\d+", name.lower())}  # mAP50 and f1
        best = lowest if words & _LOWER_IS_BETTER else highest if words & _HIGHER_IS_BETTER else None
        summaries[name] = MetricSummary(final, lowest, highest, best)
    return summaries


def _add_history(run: PastRun, history: History) -> None:
    run.metrics.update(summarize(run, history))
    if history.curves and not run.status.progress:
        run.status.progress = _progress(history)


def _progress(history: History) -> Progress:
    """What the job's status would have held."""
    last = max(points[-1][0] for points in history.curves.values())
    drawn = "loss" if "loss" in history.curves else next(iter(history.curves))
    progress = Progress(
        metrics={plain(name): points[-1][1] for name, points in history.curves.items()},
        curve=curves.encode(drawn, history.curves[drawn]),
    )
    if history.axis != "line":
        progress.summary = f"{history.axis} {last}"
        progress.step, progress.pass_ = (last, None) if history.axis == "step" else (None, last)
    return progress
