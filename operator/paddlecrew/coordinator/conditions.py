"""The phase as conditions, for kubectl wait and health checks."""

from paddlecrew.api.status import Condition

from .turn import Turn

_UNHEALTHY = {"Reconciling": ("Pending", "Preparing", "Restarting"), "Stalled": ("Failed",)}


def set_condition(turn: Turn, kind: str, holds: bool, reason: str, message: str = "") -> None:
    by_type = {condition.type: condition for condition in turn.status.conditions}
    before = by_type.get(kind)
    since = before.last_transition_time if before and turn.status.holds(kind) == holds else turn.whole_second()
    by_type[kind] = Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=since,
        observed_generation=turn.status.observed_generation,
    )
    turn.status.conditions = list(by_type.values())


def mirror_phase(turn: Turn) -> None:
    status = turn.status
    for kind in ("Running", "Suspended", "Succeeded", "Failed"):
        if status.phase == kind:
            set_condition(turn, kind, True, status.reason or kind, status.message)
        else:
            set_condition(turn, kind, False, status.phase)
    _tell_health(turn)
    stamp_conditions(turn)


def _tell_health(turn: Turn) -> None:
    """For kstatus, by which Flux and Helm judge a resource. By its convention these are absent while all is well."""
    status = turn.status
    for kind, phases in _UNHEALTHY.items():
        if status.phase in phases:
            set_condition(turn, kind, True, status.reason or status.phase, status.message)
        else:
            status.conditions = [condition for condition in status.conditions if condition.type != kind]


def stamp_conditions(turn: Turn) -> None:
    # kubectl wait ignores a condition that is about an older generation.
    for condition in turn.status.conditions:
        condition.observed_generation = turn.status.observed_generation
