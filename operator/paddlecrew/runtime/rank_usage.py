"""What a job's ranks last reported of their usage, for `paddlecrew top`. It is too large for status."""

import time
from dataclasses import asdict

from paddlecrew.api.model import Json
from paddlecrew.coordinator.context import Context
from paddlecrew.coordinator.status.indexes import parse_indexes
from paddlecrew.coordinator.types import Snapshot

from .reconciler import Reconciler


def usage_of_ranks(reconciler: Reconciler) -> list[Json]:
    job, now = reconciler.job, time.time()
    assert job
    ctx = Context(Snapshot(job, reconciler.workers, reconciler.mailbox.received, now, now))
    rows = []
    for member in ctx.gang(parse_indexes(job.status.gang.members)):
        reports = dict(member.reported_ranks)
        for number in member.ranks:
            row: Json = {"role": member.role, "rank": number, "node": member.worker and member.worker.node}
            if (rank := reports.get(number)) and member.received:
                progress = rank.progress
                row |= {"state": rank.state, "age": round(now - member.received.at, 1)}
                row |= {"step": progress.step, "steps_per_second": progress.steps_per_second} if progress else {}
                row |= {"usage": asdict(rank.usage)} if rank.usage else {}
            rows.append(row)
    return rows
