"""Stops the gang at once, but lays the blame only when each member has answered or is known to be lost."""

from paddlecrew.protocol.messages import Orders

from ..context import Context, Member
from ..failure.faults import Fault, root_cause
from ..failure.lost_pods import fails_to_answer, loss_timers, pod_loss
from ..failure.policy import count_imposed_restart
from ..failure.restarts import fail_attempt, next_attempt, record_furthest_step
from ..failure.stalls import missing_rank, stall_fault
from ..scheduling.deadline import fail_if_overdue


def stop(ctx: Context, gang: list[Member], busy: list[Member], faults: list[Fault]) -> None:
    """`status.gang.stopping` says why. In a requested stop, ranks that abort as their peers end are not at fault."""
    attempt, why = ctx.status.attempt, ctx.status.gang.stopping
    losses = [fault for member in busy if (fault := pod_loss(ctx, member, awaited=True))]
    stall = stall_fault(busy) if why == "Stall" else None
    cause = None if why == "Request" else root_cause(faults + losses + ([stall] if stall else []))
    if not all(_has_halted(ctx, member) for member in busy):
        # Without all its ranks and pservers, a gang cannot save.
        broken = cause and (not cause.disruption or cause.member.traits.serves or cause.unfit)
        stacks = why == "Stall" or bool(cause and cause.echo)
        orders = Orders("stop", attempt, hurry=bool(broken or why == "Stall"), stacks=stacks)
        ctx.order(gang, orders)
        if not orders.hurry and not all(_has_halted(ctx, member) for member in busy if not member.traits.serves):
            ctx.order([member for member in gang if member.traits.serves], Orders("hold", attempt))
        ctx.explain("Stopping", "Stopping the ranks")
        ctx.wake_at(loss_timers(busy))
        return
    if fail_if_overdue(ctx):
        return
    advanced = record_furthest_step(ctx)
    if cause:
        fail_attempt(ctx, (cause.echo and missing_rank(gang, faults)) or cause, advanced)
    else:
        if not (advanced or ctx.spec.suspend):
            count_imposed_restart(ctx)
        next_attempt(ctx)
        if ctx.spec.suspend:
            enter_suspended(ctx)
        else:
            ctx.enter("Restarting")


def enter_suspended(ctx: Context) -> None:
    ctx.enter("Suspended", "Suspended", f"Run `paddlecrew resume {ctx.snapshot.job.metadata.name}` to go on")


def _has_halted(ctx: Context, member: Member) -> bool:
    worker, report = member.worker, member.report
    if not worker or worker.released or worker.gone:
        return True
    # The kubelet says why it ended a pod, and so whose fault that was, only afterwards.
    if report and report.state in ("halted", "stuck") and (worker.deleting or not report.leaving_at):
        return True
    return fails_to_answer(ctx, member)
