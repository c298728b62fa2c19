"""What a fault costs: the job, one of its restarts, or nothing."""

from dataclasses import dataclass

from paddlecrew.api.spec import RecoveryAction, RecoveryRule

from ..context import Context
from ..status.progress import position_of
from .faults import Fault

# An attempt this long has done real work, unless its steps say otherwise.
LONG_ATTEMPT_SECONDS = 1800
# In a row, with the job getting no further.
_FREE_RESTARTS = 5
_IMPOSED_RESTARTS = 50


@dataclass(frozen=True)
class PolicyResult:
    action: RecoveryAction
    rule: int | None = None
    # Sentences for the status, each after a space.
    note: str = ""


def apply_policy(ctx: Context, fault: Fault, advanced: bool) -> PolicyResult:
    """A free restart of a job that has not advanced is taken from its allowance."""
    rules = ctx.spec.recovery.rules or []
    # No rule may undo an administrator's decision.
    overruled = fault.final and fault.disruption
    at = next((at for at, rule in enumerate(rules) if not overruled and _matches(rule, fault)), None)
    if at is None:
        action: RecoveryAction = "Fail" if fault.final else "RestartFree" if fault.disruption else "Restart"
        note = ""
    else:
        action = rules[at].action
        note = f" The rule recovery.rules[{at}] applies: {action}."
    if action == "RestartFree" and not advanced and (spent := _take_free_restart(ctx, fault)):
        return PolicyResult(
            "Restart", at, f"{note} This counts, since the job got no further in {spent} free restarts."
        )
    return PolicyResult(action, at, note)


def further_position(ctx: Context) -> list[int] | None:
    """The job's pass and step, if no attempt has ended there or beyond.

    A job that starts over each time, and dies at the same step, makes no progress however long that takes.
    """
    furthest, progress = ctx.status.gang.furthest or [0, 0], ctx.status.progress
    position = position_of(progress, furthest) if progress else furthest
    return position if position > furthest else None


def count_imposed_restart(ctx: Context) -> None:
    ctx.status.gang.imposed_restarts = (ctx.status.gang.imposed_restarts or 0) + 1


def may_restart_to_grow(ctx: Context) -> bool:
    return (ctx.status.gang.imposed_restarts or 0) < _IMPOSED_RESTARTS or bool(further_position(ctx))


def _matches(rule: RecoveryRule, fault: Fault) -> bool:
    # After a disruption, the code tells only how the pod was ended.
    by_code = not rule.exit_codes or (fault.exit_code in rule.exit_codes and not fault.disruption)
    return by_code and (not rule.reasons or fault.reason in rule.reasons)


def _take_free_restart(ctx: Context, fault: Fault) -> int | None:
    """Returns the allowance if it is spent."""
    status, gang = ctx.status, ctx.status.gang
    # A program that shows no progress may well make some, and spot nodes vanish without a word.
    unseen = not gang.furthest and status.started and ctx.now - ctx.since >= LONG_ATTEMPT_SECONDS
    if fault.imposed and unseen:
        return None
    if fault.imposed or (unseen and fault.reason != "Evicted"):
        count_imposed_restart(ctx)
        return _IMPOSED_RESTARTS if (gang.imposed_restarts or 0) > _IMPOSED_RESTARTS else None
    gang.free_restarts = (gang.free_restarts or 0) + 1
    return _FREE_RESTARTS if gang.free_restarts > _FREE_RESTARTS else None
