"""activeDeadlineSeconds, on a clock that stands still while the job is suspended or queued."""

import math

from ..context import Context
from .readiness import QUEUED


def deadline_of(ctx: Context) -> float:
    gang, limit = ctx.status.gang, ctx.spec.active_deadline_seconds or math.inf
    if ctx.status.outcome:
        return math.inf
    if gang.active_since:
        return gang.active_since.timestamp() + limit - gang.active_seconds
    return ctx.now if gang.active_seconds >= limit else math.inf


def fail_if_overdue(ctx: Context) -> bool:
    if not ctx.passed(deadline_of(ctx)):
        return False
    limit = ctx.spec.active_deadline_seconds
    ctx.enter("Failed", "DeadlineExceeded", f"The job did not finish within its activeDeadlineSeconds of {limit}")
    return True


def count_active_time(ctx: Context) -> None:
    status, gang = ctx.status, ctx.status.gang
    counts = status.started or (status.phase in ("Pending", "Restarting", "Finishing") and status.reason not in QUEUED)
    if counts and not gang.active_since:
        gang.active_since = ctx.moment()
    elif not counts and gang.active_since:
        gang.active_seconds = round(gang.active_seconds + ctx.now - gang.active_since.timestamp(), 3)
        gang.active_since = None
