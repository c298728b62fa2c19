"""A pod that has failed its own checks, as of the volume: whether the fault is that pod's or the job's."""

from paddlecrew.protocol.messages import GONE

from ..context import Context, Member
from ..failure.bad_nodes import avoid_nodes
from ..failure.faults import Fault
from .elastic import can_do_without
from .readiness import pending_reason, problem_of


def preflight_fault(ctx: Context, gang: list[Member], fit: list[Member]) -> Fault | None:
    """None while the job can start without such pods, or others have yet to show whether they share the problem."""
    problems = [(member, problem) for member in fit if (problem := problem_of(ctx, member))]
    if not problems:
        return None
    (member, problem), troubled = problems[0], [member for member, _ in problems]
    held_up = [each for each in gang if not each.report and pending_reason(ctx, each)]
    if can_do_without(ctx, troubled + held_up):
        return None

    def fault(*, free: bool, moved: bool = False) -> Fault:
        final = not (free or problem.retry)
        return Fault(member, problem.reason, f": {problem.message}", ctx.now, disruption=free, final=final, unfit=moved)

    status = ctx.status
    tried = [each for each in status.failures if each.reason == problem.reason]
    last = next((each for each in tried if each.attempt == status.attempt - 1), None)
    if problem.reason == GONE and not last:
        # The next attempt installs them again.
        return fault(free=True)
    if not status.attempt and not can_do_without(ctx, troubled):
        # A new job has no work to lose, and its owner wants to hear of a mistake at once.
        return fault(free=False)
    nodes = {each.worker.node for each in troubled if each.worker and each.worker.node}
    if not any(each.report and not problem_of(ctx, each) for each in gang):
        if len(troubled) + len(held_up) < len(gang):
            return None
        # With no sound pod to compare, only a try on a second node can tell. The scheduler may choose the first again,
        # which is then barred for a while.
        in_a_row = any(each.attempt == status.attempt - 2 for each in tried)
        if len(nodes) != 1 or (last and (last.node not in nodes or in_a_row)):
            return fault(free=False)
    avoid_nodes(status, nodes)
    return fault(free=True, moved=True)
