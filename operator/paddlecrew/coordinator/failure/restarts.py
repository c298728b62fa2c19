"""Ends an attempt: counts its failure fairly, and fails the job or schedules the next."""

from paddlecrew.api.status import Failure, Ranks

from ..context import MESSAGE_BYTES, Context
from ..text import count, head, sentence, tail
from .bad_nodes import avoid_nodes
from .faults import Fault
from .policy import LONG_ATTEMPT_SECONDS, PolicyResult, apply_policy, further_position

KEPT_FAILURES = 5
_LATEST_TAIL_BYTES = 2000
_OLDER_TAIL_BYTES = 300
_QUICK_SECONDS = 60
_LONGEST_PAUSE = 120
_FAILURES_BEFORE_MOVING = 3


def next_attempt(ctx: Context, pause: float = 0) -> None:
    status = ctx.status
    if status.started:
        status.phase = "Restarting"
    if status.outcome:
        status.outcome.step_started = None
    status.attempt += 1
    status.ranks, status.replicas, status.resumed = Ranks(), 0, None
    status.gang.members, status.gang.stopping, status.gang.since = "", None, ctx.moment(ctx.now + pause)
    if status.progress:
        status.progress.samples_per_second = status.progress.steps_per_second = None


def record_furthest_step(ctx: Context) -> bool:
    """When the ranks have stopped: whether they got further than any before them, which earns restarts back."""
    gang, position = ctx.status.gang, further_position(ctx)
    if not position:
        return False
    gang.furthest, gang.free_restarts, gang.imposed_restarts = position, None, None
    if ctx.now - ctx.since >= LONG_ATTEMPT_SECONDS:
        ctx.status.restarts = 0
    return True


def fail_attempt(ctx: Context, fault: Fault, advanced: bool = False) -> None:
    status, limit = ctx.status, ctx.spec.recovery.max_restarts
    lasted = ctx.now - ctx.since if status.started else 0
    result = apply_policy(ctx, fault, advanced)
    if result.action == "Fail" or (result.action == "Restart" and status.restarts >= limit):
        spent = f" Gave up after {count(status.restarts, 'restart')}." if limit and result.action != "Fail" else ""
        fail_job(ctx, fault, result, spent)
        return
    failure = _record(ctx, fault, result, fatal=False)
    # A node under pressure rejects new pods at once, but the scheduler learns of that only seconds later.
    under_pressure = fault.reason == "Evicted" and not fault.imposed
    if failure.node and (failure.moved or under_pressure):
        avoid_nodes(status, {failure.node})
    if result.action == "Restart":
        status.restarts += 1
        status.phase = "Restarting"
    quick = 1 if advanced or lasted >= _QUICK_SECONDS else status.gang.quick_failures + 1
    status.gang.quick_failures = quick
    next_attempt(ctx, pause=min(2 ** min(quick - 2, 10), _LONGEST_PAUSE) if quick > 1 else 0)
    ctx.explain(fault.reason, failure.message)


def fail_job(ctx: Context, fault: Fault, result: PolicyResult, spent: str = "") -> None:
    _record(ctx, fault, result, fatal=True)
    ctx.enter("Failed", fault.reason, _message(fault, result.note + spent))


def _message(fault: Fault, note: str) -> str:
    return head(sentence(fault.message.rstrip()), MESSAGE_BYTES - len(note)) + note


def _record(ctx: Context, fault: Fault, result: PolicyResult, fatal: bool) -> Failure:
    worker, older = fault.member.worker, ctx.status.failures[1 - KEPT_FAILURES :]
    for failure in older:
        failure.log_tail = tail(failure.log_tail or "", _OLDER_TAIL_BYTES) or None
    node, free = worker.node if worker else None, result.action == "RestartFree"
    on_this_node = sum(failure.node == node and not failure.disruption for failure in older) + (not free)
    latest = Failure(
        attempt=ctx.status.attempt,
        role=fault.member.role,
        rank=fault.rank,
        pod=worker.name if worker else None,
        node=node,
        exit_code=fault.exit_code,
        reason=fault.reason,
        message=_message(fault, result.note),
        log_tail=tail(fault.log_tail, _LATEST_TAIL_BYTES) or None,
        step=ctx.status.progress.step if ctx.status.progress else None,
        disruption=free or (fault.disruption and fault.final) or None,
        rule=result.rule,
        moved=(not fatal and (fault.unfit or (bool(node) and on_this_node >= _FAILURES_BEFORE_MOVING))) or None,
        time=ctx.whole_second(ctx.now if fault.rank is None else min(max(fault.at, ctx.since), ctx.now)),
    )
    ctx.status.failures = [*older, latest]
    return latest
