"""When a worker that is not lost must be made anew."""

import math

from ..context import Context, Member
from ..failure.bad_nodes import avoided_nodes, excluded_nodes
from ..types import Worker


def exclusion_ends(ctx: Context, worker: Worker) -> float:
    """A pod that has found no node by then is made anew, so that it may use the nodes that it had to leave out."""
    if worker.node or not ctx.status.failures:
        return math.inf
    return max(excluded_nodes(ctx.status, worker.created_at).values(), default=math.inf)


def is_outdated(ctx: Context, member: Member, worker: Worker) -> bool:
    if worker.attempt < ctx.status.gang.first_kept_attempt:
        return True
    moved = any(failure.moved and failure.pod == worker.name for failure in ctx.status.failures)
    # A failure names one pod, but several may have failed their checks together.
    failed_before = member.received and member.received.report.problem and not member.report
    if (failed_before and worker.node in avoided_nodes(ctx.status)) or ctx.passed(exclusion_ends(ctx, worker)):
        return True
    return moved or worker.revision != ctx.revision
