"""Ends an attempt: counts its failure fairly, and fails the job or schedules the next."""

from paddlecrew.api.status import Failure, Ranks

from .failure_policy import LONG_ATTEMPT_SECONDS, Ruling, further_position, judge
from .faults import Fault
from .nodes import shun
from .turn import MESSAGE_BYTES, Turn
from .wording import count, head, sentence, tail

_KEPT_FAILURES = 5
_LATEST_TAIL_BYTES = 2000
_OLDER_TAIL_BYTES = 300
_QUICK_SECONDS = 60
_LONGEST_PAUSE = 120
_FAILURES_BEFORE_MOVING = 3


def next_attempt(turn: Turn, pause: float = 0) -> None:
    status = turn.status
    if status.started:
        status.phase = "Restarting"
    status.attempt += 1
    status.ranks, status.replicas, status.resumed = Ranks(), 0, None
    status.gang.members, status.gang.stopping, status.gang.since = "", None, turn.moment(turn.now + pause)
    if status.progress:
        status.progress.samples_per_second = status.progress.steps_per_second = None


def take_stock(turn: Turn) -> bool:
    """When the ranks have stopped: whether they got further than any before them, which earns restarts back."""
    gang, position = turn.status.gang, further_position(turn)
    if not position:
        return False
    gang.furthest, gang.free_restarts, gang.imposed_restarts = position, None, None
    if turn.now - turn.since >= LONG_ATTEMPT_SECONDS:
        turn.status.restarts = 0
    return True


def fail_attempt(turn: Turn, fault: Fault, advanced: bool = False) -> None:
    status, limit = turn.status, turn.spec.recovery.max_restarts
    lasted = turn.now - turn.since if status.started else 0
    ruling = judge(turn, fault, advanced)
    if ruling.action == "Fail" or (ruling.action == "Restart" and status.restarts >= limit):
        spent = f" Gave up after {count(status.restarts, 'restart')}." if limit and ruling.action != "Fail" else ""
        fail_job(turn, fault, ruling, spent)
        return
    _record(turn, fault, ruling, fatal=False)
    worker = fault.member.worker
    # A node under pressure rejects new pods at once, but the scheduler learns of that only seconds later.
    if fault.reason == "Evicted" and not fault.imposed and worker and worker.node:
        shun(status, {worker.node})
    if ruling.action == "Restart":
        status.restarts += 1
        status.phase = "Restarting"
    quick = 1 if advanced or lasted >= _QUICK_SECONDS else status.gang.quick_failures + 1
    status.gang.quick_failures = quick
    next_attempt(turn, pause=min(2 ** min(quick - 2, 10), _LONGEST_PAUSE) if quick > 1 else 0)
    turn.explain(fault.reason, status.failures[-1].message)


def fail_job(turn: Turn, fault: Fault, ruling: Ruling, spent: str = "") -> None:
    _record(turn, fault, ruling, fatal=True)
    turn.enter("Failed", fault.reason, _message(fault, ruling.note + spent))


def _message(fault: Fault, note: str) -> str:
    return head(sentence(fault.message.rstrip()), MESSAGE_BYTES - len(note)) + note


def _record(turn: Turn, fault: Fault, ruling: Ruling, fatal: bool) -> None:
    worker, older = fault.member.worker, turn.status.failures[1 - _KEPT_FAILURES :]
    for failure in older:
        failure.log_tail = tail(failure.log_tail or "", _OLDER_TAIL_BYTES) or None
    node, free = worker.node if worker else None, ruling.action == "RestartFree"
    on_this_node = sum(failure.node == node and not failure.disruption for failure in older) + (not free)
    latest = Failure(
        attempt=turn.status.attempt,
        role=fault.member.role,
        rank=fault.rank,
        pod=worker.name if worker else None,
        node=node,
        exit_code=fault.exit_code,
        reason=fault.reason,
        message=_message(fault, ruling.note),
        log_tail=tail(fault.log_tail, _LATEST_TAIL_BYTES) or None,
        step=turn.status.progress.step if turn.status.progress else None,
        disruption=free or (fault.disruption and fault.final) or None,
        rule=ruling.rule,
        moved=(not fatal and (fault.unfit or (bool(node) and on_this_node >= _FAILURES_BEFORE_MOVING))) or None,
        time=turn.whole_second(turn.now if fault.rank is None else min(max(fault.at, turn.since), turn.now)),
    )
    turn.status.failures = [*older, latest]
