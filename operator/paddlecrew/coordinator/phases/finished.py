"""After the job's end: lets the agents go, frees what lingers, and deletes the job when its time is up."""

import json
import math
from dataclasses import replace
from typing import Any

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.protocol.messages import Orders
from paddlecrew.protocol.redaction import hide

from ..context import Context
from ..types import Worker

_EXIT_SECONDS = 15


def clean_up(ctx: Context) -> None:
    let_go(ctx, ctx.snapshot.job.status, list(ctx.snapshot.workers.values()))
    ttl = ctx.spec.ttl_seconds_after_finished
    expires_at = math.inf if ttl is None else _ended_at(ctx, ctx.status) + ttl
    ctx.decision.delete_job = ctx.passed(expires_at)
    ctx.wake_at([expires_at])


def _ended_at(ctx: Context, status: JobStatus) -> float:
    return status.completion_time.timestamp() if status.completion_time else ctx.now


def let_go(ctx: Context, status: JobStatus, workers: list[Worker]) -> None:
    """`status` is that of a job that has ended."""
    snapshot = ctx.snapshot
    for worker in workers:
        leave = Orders("exit", status.attempt, succeeded=_has_succeeded(ctx, status, worker))
        release_worker(ctx, worker, leave, _ended_at(ctx, status))
    # One agent leaves the result: if possible one that is waiting for its orders, as none is after our restart.
    alive = [each.name for each in workers if not (each.termination or each.released or each.gone)]
    received = [(name, snapshot.received[name]) for name in alive if name in snapshot.received]
    waiting = [name for name, each in received if each.silent_since is None and not each.following.startswith("exit")]
    writer = next(iter(waiting or [name for name in alive if snapshot.workers[name].started_at]), None)
    if writer and status.output_dir:
        result = _result(snapshot.job.model_copy(update={"status": status}))
        ctx.decision.orders[writer] = replace(ctx.decision.orders[writer], result=result)


def _has_succeeded(ctx: Context, status: JobStatus, worker: Worker) -> bool:
    if worker.traits.finishes and (received := ctx.snapshot.received.get(worker.name)):
        return [rank.state for rank in received.report.ranks] in (["succeeded"], ["idle"])
    return status.phase == "Succeeded" or (worker.traits.installs and not ctx.must_prepare)


def release_worker(ctx: Context, worker: Worker, orders: Orders, since: float) -> None:
    """The pod stays for its logs, unless it never ran or something, such as a mesh's sidecar, keeps it running."""
    ctx.decision.orders[worker.name] = orders
    never_ran = not worker.started_at and worker.name not in ctx.snapshot.received
    overdue_at = max(since, ctx.snapshot.listening_since) + worker.grace_seconds + _EXIT_SECONDS
    if worker.gone or (not worker.released and (never_ran or ctx.passed(overdue_at))):
        ctx.remove(worker)
    elif not worker.released:
        ctx.wake_at([overdue_at])


def _result(job: TrainingJob) -> str:
    document = job.to_json()
    # kubectl keeps a copy of the whole spec in an annotation.
    document["metadata"].pop("annotations", None)
    if job.spec.pip:
        document["spec"]["pip"] = list(map(hide, job.spec.pip))
    return json.dumps(_without_values(document), indent=2, ensure_ascii=False) + "\n"


def _without_values(node: Any) -> Any:
    """People put secrets in variables, and more people can read the volume than the job."""
    if isinstance(node, list):
        return [_without_values(item) for item in node]
    if not isinstance(node, dict):
        return node
    hidden = {"value": "(not stored)"} if "name" in node and "value" in node else {}
    return {key: _without_values(value) for key, value in node.items()} | hidden
