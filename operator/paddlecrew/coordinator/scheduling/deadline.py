"""activeDeadlineSeconds, on a clock that stands still while the job is suspended or queued."""

from ..context import Context
from .readiness import QUEUED


def is_overdue(ctx: Context) -> bool:
    gang, limit = ctx.status.gang, ctx.spec.active_deadline_seconds
    if not limit:
        return False
    if gang.active_since:
        return ctx.passed(gang.active_since.timestamp() + limit - gang.active_seconds)
    return gang.active_seconds >= limit


def fail_if_overdue(ctx: Context) -> bool:
    if not is_overdue(ctx):
        return False
    limit = ctx.spec.active_deadline_seconds
    ctx.enter("Failed", "DeadlineExceeded", f"The job did not finish within its activeDeadlineSeconds of {limit}")
    return True


def count_active_time(ctx: Context) -> None:
    status, gang = ctx.status, ctx.status.gang
    counts = status.started or (status.phase in ("Pending", "Restarting") and status.reason not in QUEUED)
    if counts and not gang.active_since:
        gang.active_since = ctx.moment()
        is_overdue(ctx)
    elif not counts and gang.active_since:
        gang.active_seconds = round(gang.active_seconds + ctx.now - gang.active_since.timestamp(), 3)
        gang.active_since = None
