"""All jobs of a host. Its news only updates a job's record and marks it dirty."""

import time
from dataclasses import replace

from paddlecrew.api.job import TrainingJob
from paddlecrew.coordinator.types import Worker
from paddlecrew.protocol.messages import Pace

from .host import Host
from .mailbox import LONGEST_HOLD
from .reconciler import Reconciler

# For all jobs together.
_HEARTBEATS_A_SECOND = 200
_PROGRESS_WRITES_A_SECOND = 20


class Runtime:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.jobs: dict[str, Reconciler] = {}
        self.listening_since: float | None = None
        self.paused = False
        self._pace, self._paced_at = Pace(), 0.0

    @property
    def in_control(self) -> bool:
        return bool(self._in_control_since())

    def pace(self) -> Pace:
        if time.monotonic() - self._paced_at > 1:
            active = [each for each in self.jobs.values() if each.job and not each.job.status.finished]
            hold = sum(len(each.workers) for each in active) / _HEARTBEATS_A_SECOND
            progress = len(active) / _PROGRESS_WRITES_A_SECOND
            self._pace = Pace(
                min(max(Pace.hold, hold), LONGEST_HOLD), max(Pace.progress, progress), self.host.pods_shown
            )
            self._paced_at = time.monotonic()
        return self._pace

    def _progress_seconds(self) -> float:
        return max(self.host.progress_seconds, self.pace().progress - Pace.progress)

    def weight_in(self, namespace: str) -> int:
        prefix = f"{namespace}/"
        return sum(sum(each.mailbox.weights.values()) for key, each in self.jobs.items() if key.startswith(prefix))

    def start(self) -> None:
        """Call it once every existing worker has been seen: until then, one that is unknown may not be lost."""
        self.listening_since = time.time()
        for reconciler in self.jobs.values():
            reconciler.start()

    def pause(self) -> None:
        """Another host may have taken over, so this one decides nothing, and its agents must look for that one."""
        self.paused = True
        for reconciler in self.jobs.values():
            reconciler.mailbox.close()

    def resume(self) -> None:
        self.paused = False
        if self.listening_since:
            self.start()

    def _in_control_since(self) -> float | None:
        return None if self.paused else self.listening_since

    def halt(self) -> None:
        """Stops deciding, for good."""
        self.listening_since = None
        for reconciler in self.jobs.values():
            reconciler.halt()

    def see_job(self, job: TrainingJob) -> None:
        reconciler = self._reconciler(job.key)
        reconciler.job = job
        if self.listening_since:
            reconciler.start()

    def forget_job(self, key: str) -> None:
        if reconciler := self.jobs.pop(key, None):
            reconciler.halt()
            reconciler.mailbox.close()

    def see_worker(self, job_key: str, worker: Worker) -> None:
        reconciler = self._reconciler(job_key)
        before = reconciler.workers.get(worker.name)
        if before and before.uid != worker.uid:
            reconciler.mailbox.forget(worker.name)
        if before != worker:
            reconciler.workers[worker.name] = worker
            reconciler.mark_dirty()

    def lose_worker(self, job_key: str, worker: Worker) -> None:
        """Its record stays for as long as the coordinator needs it to tell what happened."""
        reconciler = self.jobs.get(job_key)
        known = reconciler.workers.get(worker.name) if reconciler else None
        if not reconciler or not known or known.uid != worker.uid:
            return
        self.see_worker(job_key, replace(known, gone=True))
        if not reconciler.job and all(each.gone for each in reconciler.workers.values()):
            self.forget_job(job_key)

    def _reconciler(self, key: str) -> Reconciler:
        if key not in self.jobs:
            self.jobs[key] = Reconciler(self.host, self._in_control_since, self._progress_seconds, self.jobs.values())
        return self.jobs[key]
