"""Asks the coordinator about one job whenever it is dirty, and carries the decision out."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterable

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.coordinator.decide import decide
from paddlecrew.coordinator.types import BlockedJob, Decision, Snapshot, Worker
from paddlecrew.protocol.messages import Diagnosis

from .host import Host, StaleJobError
from .mailbox import Mailbox

_log = logging.getLogger(__name__)
_LONGEST_RETRY = 5.0
_FIRST_STATUS_SECONDS = 1
# Deciding takes longer for a larger job, and its agents report more often. This caps its share of the loop.
REST_PER_SECOND_OF_WORK = 9


class Reconciler:
    """Each job has its own task, so one that is slow or broken holds up no other."""

    def __init__(
        self,
        host: Host,
        in_control_since: Callable[[], float | None],
        progress_seconds: Callable[[], float],
        peers: Iterable["Reconciler"],
    ) -> None:
        self.job: TrainingJob | None = None
        self.workers: dict[str, Worker] = {}
        self.blocked: BlockedJob | None = None
        self.mailbox = Mailbox(self.mark_dirty, lambda: self.mark_dirty(self._until_progress_is_due()))
        self._host, self._in_control_since, self._progress_seconds = host, in_control_since, progress_seconds
        self._peers = peers
        self._dirty = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._creating: asyncio.Task[None] | None = None
        self._obstacle: Diagnosis | None = None
        self._obstacle_revision = ""
        # So that jobs that were all taken up at once do not all write at once.
        self._spread = random.uniform(1, 1.3)
        self._stored_at = time.time()

    @property
    def dirty(self) -> bool:
        return self._dirty.is_set()

    def rivals(self) -> Iterable[BlockedJob]:
        return (each.blocked for each in self._peers if each.blocked)

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._loop())
        self.mark_dirty()

    def halt(self) -> None:
        for pending in (self._task, self._creating, self._timer):
            if pending:
                pending.cancel()

    def mark_dirty(self, after: float = 0) -> None:
        loop = asyncio.get_running_loop()
        if after <= 0:
            self._dirty.set()
        elif not self._timer or loop.time() + after < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(after, self._ring)

    def _ring(self) -> None:
        self._timer = None
        self._dirty.set()

    async def _loop(self) -> None:
        retry = 0.1
        while True:
            await self._dirty.wait()
            self._dirty.clear()
            job, since = self.job, self._in_control_since()
            if not job or not since:
                continue
            try:
                await self._reconcile(job, since)
                retry = 0.1
            except StaleJobError:
                # The same job again means that its newer version cannot be read.
                await asyncio.sleep(_LONGEST_RETRY if self.job is job else 0)
                self.mark_dirty()
            except Exception:
                _log.exception("could not reconcile %s; trying again", job.stem)
                await asyncio.sleep(retry)
                retry = min(retry * 2, _LONGEST_RETRY)
                self.mark_dirty()

    async def _reconcile(self, job: TrainingJob, listening_since: float) -> None:
        obstacle = self._obstacle if self._obstacle_revision == job.spec.revision else None
        began = time.thread_time()
        jobs = (each.job for each in self._peers if each.job)
        received, now = self.mailbox.received, time.time()
        decision = decide(Snapshot(job, self.workers, received, now, listening_since, obstacle, self.rivals(), jobs))
        spent = time.thread_time() - began
        if not decision.create:
            self._obstacle = None
        elif not self._creating:
            # In the background, so that the agents of a large job get their orders meanwhile.
            self._creating = asyncio.create_task(self._create(job, decision.create))
            if not job.status.start_time:
                # A new job's pods matter more than its first status, which says only that it waits for them.
                await asyncio.wait([self._creating], timeout=_FIRST_STATUS_SECONDS)
        await self._store(job, decision.status)
        await self._carry_out(job, decision)
        if decision.wake_at is not None:
            self.mark_dirty(decision.wake_at - time.time())
        await asyncio.sleep(spent * REST_PER_SECOND_OF_WORK if spent > 0.002 else 0)

    def _until_progress_is_due(self) -> float:
        return self._stored_at + self._progress_seconds() * self._spread - time.time()

    async def _store(self, job: TrainingJob, status: JobStatus) -> None:
        if status == job.status:
            return
        early = self._until_progress_is_due()
        if early > 0 and _has_only_progressed(job.status, status):
            self.mark_dirty(early)
            return
        await self._host.store_status(job, status)
        self._stored_at = time.time()

    async def _carry_out(self, job: TrainingJob, decision: Decision) -> None:
        self.mailbox.post(decision.orders)
        self.blocked = decision.blocked
        for worker in decision.remove:
            if worker.gone and self.workers.get(worker.name) is worker:
                del self.workers[worker.name]
                self.mailbox.forget(worker.name)
                self.mark_dirty()
        if existing := [worker for worker in decision.remove if not worker.gone]:
            await self._host.remove(job, existing)
        await self._host.settle(job, decision)

    async def _create(self, job: TrainingJob, workers: list[Worker]) -> None:
        try:
            obstacle = await self._host.create(job, workers)
        except Exception as error:
            _log.exception("could not create the workers of %s; trying again", job.stem)
            obstacle = Diagnosis("CreateFailed", f"could not create the pods: {str(error) or type(error).__name__}")
        self._obstacle, self._obstacle_revision = obstacle, job.spec.revision
        self.mark_dirty()
        if obstacle:
            await asyncio.sleep(_LONGEST_RETRY / 2)
            self.mark_dirty()
        self._creating = None


def _has_only_progressed(before: JobStatus, after: JobStatus) -> bool:
    """Steps move the account of time along too, but a change of activity is news."""
    if not before.progress or (before.timing and after.timing and before.timing.activity != after.timing.activity):
        return False
    return after.model_copy(update={name: getattr(before, name) for name in ("progress", "time", "timing")}) == before
