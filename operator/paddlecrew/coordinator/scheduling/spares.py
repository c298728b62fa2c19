"""Hot spares: trainer pods that hold no place in the gang, until one falls vacant.

They are made only once the job runs, so that they never take the room that it needs to start.
"""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

from paddlecrew.api.spec import KUEUE_TAKES_NO_SPARES
from paddlecrew.api.status import Spares
from paddlecrew.protocol.messages import Orders

from ..context import MESSAGE_BYTES, Context, Member
from ..failure.bad_nodes import avoided_nodes, excluded_nodes
from ..failure.lost_pods import fails_to_answer
from ..status.indexes import format_in_order, places_of
from ..status.warnings import warn
from ..text import head, sentence
from ..types import Worker
from .elastic import GROWTH_SECONDS, is_dead, joiner_timers, note_problems
from .readiness import QUEUED, is_ready, pending_reason, problem_of
from .replacement import exclusion_ends, is_outdated

# For the spares to answer, and for the scheduler to find the gang other room than theirs.
_YIELD_SECONDS = 10


def keep_spares(ctx: Context, running: list[Member]) -> list[Member]:
    """Fills vacant places, and returns the spares that are left. `running` is the gang, once it has started.

    A spare that gets no orders here is removed, as any worker without a place is.
    """
    wanted = ctx.spec.trainer.spares
    if not wanted or ctx.runs_step:
        return []
    if ctx.group and ctx.group.queue:
        ctx.status.spares = Spares(message=sentence(KUEUE_TAKES_NO_SPARES))
        return []
    taken = {member.index for member in running if member.traits.trains}
    _fill_vacancies(ctx, _candidates(ctx, taken), taken)
    spares = _candidates(ctx, taken)[:wanted]
    if not running and spares and _gang_needs_their_room(ctx):
        spares = []
    _order(ctx, spares, running)
    note_problems(ctx, spares)
    missing = []
    if running and not ctx.status.gang.stopping:
        missing = ctx.bystanders(list(itertools.islice(_free_indexes(ctx, taken), wanted - len(spares))))
    for spare in missing:
        ctx.create(spare, apart=True)
    wait = next(filter(None, (pending_reason(ctx, spare) for spare in spares + missing)), None)
    ctx.status.spares = Spares(
        ready=sum(_stands_ready(ctx, spare) for spare in spares),
        message=head(sentence(wait.message), MESSAGE_BYTES) if wait else None,
    )
    return spares


def _candidates(ctx: Context, taken: Collection[int]) -> list[Member]:
    """The best come first."""
    held = {*places_of(ctx.spec, ctx.status), *taken}
    idle = ctx.bystanders([index for role, index in ctx.newest_workers if role == "trainer" and index not in held])
    workers = {spare: spare.worker for spare in idle if spare.worker}
    ctx.wake_at([*joiner_timers(ctx, idle), *excluded_nodes(ctx.status, ctx.now).values()])
    ctx.wake_at(exclusion_ends(ctx, worker) for worker in workers.values())
    avoided = avoided_nodes(ctx.status)
    return sorted(
        (spare for spare, worker in workers.items() if _stays(ctx, spare, worker)),
        key=lambda spare: (not _stands_ready(ctx, spare), workers[spare].node in avoided, spare.index),
    )


def _stays(ctx: Context, spare: Member, worker: Worker) -> bool:
    if worker.deleting or worker.gone or is_outdated(ctx, spare, worker):
        return False
    # One that fails at once is not replaced in a hot loop.
    is_young = not ctx.passed(worker.created_at + GROWTH_SECONDS) and worker.attempt == ctx.status.attempt
    return is_young or not _is_unfit(ctx, spare)


def _is_unfit(ctx: Context, spare: Member) -> bool:
    return is_dead(ctx, spare) or bool(spare.worker and spare.worker.node in excluded_nodes(ctx.status, ctx.now))


def _stands_ready(ctx: Context, spare: Member) -> bool:
    """It has checked in for this attempt, so it did not go down with whatever ended the last one."""
    return is_ready(ctx, spare) and not _is_unfit(ctx, spare) and not fails_to_answer(ctx, spare)


def _free_indexes(ctx: Context, taken: Collection[int]) -> Iterator[int]:
    """A pod that is stuck on a lost node keeps its name, so its successor may need another index."""
    held = {*places_of(ctx.spec, ctx.status), *taken}
    for index in itertools.count():
        worker = ctx.newest_workers.get(("trainer", index))
        if index not in held and (not worker or (worker.deleting and worker.attempt < ctx.status.attempt)):
            yield index


def _fill_vacancies(ctx: Context, spares: list[Member], taken: Collection[int]) -> None:
    """A spare gets the ranks of the pod that it stands in for, so all others keep theirs, and what they hold."""
    ready, places = [spare for spare in spares if _stands_ready(ctx, spare)], places_of(ctx.spec, ctx.status)
    holders = ctx.members("trainer", [index for index in places if index not in taken]) if ready else []
    for holder, spare in zip((each for each in holders if _is_vacant(ctx, each)), ready, strict=False):
        places[places.index(holder.index)] = spare.index
        ctx.status.gang.places = format_in_order(places if _knows_spares(spare) else sorted(places))
        what = f"took the place of trainer pod {holder.index}"
        warn(ctx, "SpareUsed", f"In attempt {ctx.status.attempt}, the spare {spare.title()} {what}")


def _is_vacant(ctx: Context, holder: Member) -> bool:
    """A pod that has outlived the last attempt keeps its place, though a spare may answer before it does."""
    worker, cause = holder.worker, ctx.status.restart_cause
    if not worker or worker.deleting or worker.gone or problem_of(ctx, holder):
        return True
    is_new = worker.attempt == ctx.status.attempt or not (worker.started_at or holder.received)
    # A failure names only one of a node's pods.
    on_lost_node = bool(cause and cause.reason == "NodeLost" and cause.node == worker.node)
    return (is_new or on_lost_node) and not is_ready(ctx, holder)


def _gang_needs_their_room(ctx: Context) -> bool:
    due = max(ctx.since, ctx.snapshot.listening_since) + _YIELD_SECONDS
    ctx.wake_at([due])
    waits = (pending_reason(ctx, member) for member in ctx.gang(places_of(ctx.spec, ctx.status)))
    return ctx.passed(due) and any(wait and wait.reason in QUEUED for wait in waits)


def _order(ctx: Context, spares: list[Member], running: list[Member]) -> None:
    attempt, addresses = ctx.status.attempt, sorted({member.report.address for member in running if member.report})
    ctx.order(spares, Orders("hold", attempt, watch=[] if running else None))
    if running:
        ctx.order(list(filter(_knows_spares, spares)), Orders("hold", attempt, watch=addresses))


def _knows_spares(spare: Member) -> bool:
    """A job keeps its agents through an upgrade. Up to version 0.3 they watch nobody, and number ranks by index."""
    return bool(spare.received and spare.received.report.out_of_reach is not None)


def mark_out_of_reach(ctx: Context, gang: list[Member], spares: list[Member]) -> None:
    """If most of the gang's nodes have vanished at once, the fault is more likely on our side of the network."""
    reports = (spare.report for spare in spares if spare.report and _stands_ready(ctx, spare))
    addresses = {address for report in reports for address in report.out_of_reach or ()}
    missed = [member for member in gang if member.report and member.report.address in addresses] if addresses else []
    if missed and len(_nodes(missed)) <= max(1, len(_nodes(gang)) / 2):
        for member in missed:
            member.out_of_reach = True


def call_the_roll(ctx: Context, gang: list[Member]) -> None:
    """The long poll of a dead node stays open, so only new orders show whether its agent is silent."""
    orders = ctx.decision.orders
    for name in (member.worker.name for member in gang if member.out_of_reach and member.worker):
        orders[name] = replace(orders[name], hurry=True)


def _nodes(members: list[Member]) -> set[str | None]:
    return {member.worker.node for member in members if member.worker}
