"""Which trainer pods take part: all that the spec asks for or, with minReplicas, those that there is room for."""

from paddlecrew.inpod.protocol import Orders

from .faults import loss_of
from .turn import Member, Turn
from .waiting import QUEUED, wait_of

# The scheduler may be about to find room, as when a pod that we removed is still terminating.
_PATIENCE_SECONDS = 5
# Pods that arrive one by one must not restart the job one by one.
_GROWTH_SECONDS = 30


def is_enough(turn: Turn, ready: list[Member], absent: list[Member]) -> bool:
    least = turn.spec.trainer.min_replicas
    if not absent:
        return True
    return least is not None and len(ready) >= least and all(_has_no_room(turn, member) for member in absent)


def _has_no_room(turn: Turn, member: Member) -> bool:
    wait = wait_of(turn, member)
    since = member.worker.created_at if member.worker else turn.since
    return bool(wait and wait.reason in QUEUED) and turn.passed(since + _PATIENCE_SECONDS)


def recruit_spares(turn: Turn, trainers: list[Member]) -> list[Member]:
    """Keeps a worker ready for each place that the running attempt does without."""
    taken = {member.index for member in trainers}
    spares = turn.members("trainer", [index for index in range(turn.spec.trainer.replicas) if index not in taken])
    for spare in spares:
        if not spare.worker:
            turn.create(spare)
        elif (spare.heard or spare.worker.ending or spare.worker.gone) and loss_of(turn, spare):
            # Its successor may need its name, so comes once it is gone, and not in a hot loop.
            if turn.passed(spare.worker.created_at + _GROWTH_SECONDS):
                turn.remove(spare.worker)
            if spare.worker.attempt < turn.status.attempt:
                turn.create(spare)
    turn.order(spares, Orders("hold", turn.status.attempt))
    return spares


def must_resize(turn: Turn, trainers: list[Member], spares: list[Member]) -> bool:
    if any(member.index >= turn.spec.trainer.replicas for member in trainers):
        return True
    ready = [spare for spare in spares if spare.report and not loss_of(turn, spare)]
    absent = [spare for spare in spares if not spare.report or loss_of(turn, spare)]
    if not ready or not is_enough(turn, trainers + ready, absent):
        return False
    return not absent or turn.passed(turn.since + _GROWTH_SECONDS)
