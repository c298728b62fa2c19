"""The phase as conditions, for kubectl wait and health checks."""

from paddlecrew.api.status import Condition

from ..context import Context

# For kstatus, by which Flux and Helm judge a resource. By its convention these are absent while all is well.
_UNHEALTHY = {"Reconciling": ("Pending", "Preparing", "Restarting", "Finishing"), "Stalled": ("Failed",)}


def set_condition(ctx: Context, kind: str, holds: bool, reason: str, message: str = "") -> None:
    by_type = {condition.type: condition for condition in ctx.status.conditions}
    before = by_type.get(kind)
    since = before.last_transition_time if before and ctx.status.holds(kind) == holds else ctx.whole_second()
    by_type[kind] = Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=since,
    )
    ctx.status.conditions = list(by_type.values())


def drop_condition(ctx: Context, kind: str) -> None:
    ctx.status.conditions = [each for each in ctx.status.conditions if each.type != kind]


def set_phase_conditions(ctx: Context) -> None:
    status = ctx.status
    for kind in ("Running", "Suspended", "Succeeded", "Failed"):
        if status.phase == kind:
            set_condition(ctx, kind, True, status.reason or kind, status.message)
        else:
            set_condition(ctx, kind, False, status.phase)
    for kind, phases in _UNHEALTHY.items():
        if status.phase in phases:
            set_condition(ctx, kind, True, status.reason or status.phase, status.message)
        else:
            drop_condition(ctx, kind)
    stamp_conditions(ctx)


def stamp_conditions(ctx: Context) -> None:
    # kubectl wait ignores a condition that is about an older generation.
    for condition in ctx.status.conditions:
        condition.observed_generation = ctx.status.observed_generation
