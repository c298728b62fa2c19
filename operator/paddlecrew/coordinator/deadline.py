"""activeDeadlineSeconds, on a clock that stands still while the job is suspended or queued."""

from .turn import Turn
from .waiting import QUEUED


def is_overdue(turn: Turn) -> bool:
    gang, limit = turn.status.gang, turn.spec.active_deadline_seconds
    if not limit:
        return False
    if gang.active_since:
        return turn.passed(gang.active_since.timestamp() + limit - gang.active_seconds)
    return gang.active_seconds >= limit


def fail_if_overdue(turn: Turn) -> bool:
    if not is_overdue(turn):
        return False
    limit = turn.spec.active_deadline_seconds
    turn.enter("Failed", "DeadlineExceeded", f"The job did not finish within its activeDeadlineSeconds of {limit}")
    return True


def keep_time(turn: Turn) -> None:
    status, gang = turn.status, turn.status.gang
    counts = status.started or (status.phase in ("Pending", "Restarting") and status.reason not in QUEUED)
    if counts and not gang.active_since:
        gang.active_since = turn.moment()
        is_overdue(turn)
    elif not counts and gang.active_since:
        gang.active_seconds = round(gang.active_seconds + turn.now - gang.active_since.timestamp(), 3)
        gang.active_since = None
