"""The finish step. It starts, fails and restarts as any gang does, while status goes on describing the ranks."""

from collections.abc import Iterator
from contextlib import contextmanager

from paddlecrew.api.status import JobWarning, Outcome, Ranks

from ..context import Context
from ..failure.restarts import KEPT_FAILURES
from ..status.warnings import warn
from .finished import let_go


def begin_finishing(ctx: Context) -> None:
    """In place of the job's end."""
    status, gang = ctx.status, ctx.status.gang
    result = {"phase": status.phase, "reason": status.reason, "message": status.message}
    status.outcome = Outcome.model_validate(result | {"time": ctx.whole_second()})
    gang.since, gang.quick_failures = ctx.moment(), 0
    gang.stopping = gang.free_restarts = gang.imposed_restarts = None
    ctx.enter("Finishing", "Starting", "Waiting for the ranks' pods to end")


def release_ranks(ctx: Context, outcome: Outcome) -> None:
    """They leave a job.json with the training's result, so that the step can read it."""
    ended = ctx.status.model_copy(update=vars(outcome) | {"time": ctx.status.time, "completion_time": outcome.time})
    # It stays there only if the step's own pod cannot replace the file.
    unknown = JobWarning(reason="FinishUnknown", message="The finish step has left no result.", time=outcome.time)
    ended.timing, ended.warnings = None, [*(ended.warnings or ()), unknown]
    let_go(ctx, ended, [each for each in ctx.snapshot.workers.values() if not each.traits.finishes])


def ranks_hold_pods(ctx: Context) -> bool:
    workers = ctx.snapshot.workers.values()
    return any(not (each.traits.finishes or each.released or each.deleting or each.gone) for each in workers)


@contextmanager
def finishing(ctx: Context, outcome: Outcome) -> Iterator[None]:
    """What is decided inside is about the step. This turns it into the status of the whole job."""
    status, before = ctx.status, ctx.snapshot.job.status
    status.ranks = Ranks()
    yield
    status.ranks, status.replicas, status.resumed = before.ranks, before.replicas, before.resumed
    status.gang.members = before.gang.members
    of_ranks = [each for each in before.failures if each.role != "finish"]
    of_step = [each for each in status.failures if each.role == "finish"][1 - KEPT_FAILURES :]
    status.failures = [*of_ranks, *of_step][-KEPT_FAILURES:]
    if status.phase == "Failed" and outcome.phase == "Succeeded":
        ctx.explain(status.reason, f"The training succeeded, but {status.message}")
    elif status.finished:
        if status.phase == "Failed":
            # The cause that ended the training stays the last failure.
            warn(ctx, "FinishFailed", status.message)
            status.failures = [each for each in status.failures if each.role != "finish"]
        ctx.enter(outcome.phase, outcome.reason, outcome.message)
    elif status.phase != "Suspended":
        status.phase = "Finishing"
