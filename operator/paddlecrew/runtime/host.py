"""What the runtime needs from the place where jobs run."""

from dataclasses import dataclass
from typing import Protocol

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import JobStatus
from paddlecrew.coordinator.types import Decision, Worker
from paddlecrew.protocol.messages import Diagnosis


@dataclass(frozen=True)
class Caller:
    """The worker that an agent's token belongs to."""

    job_key: str
    worker: str

    @property
    def namespace(self) -> str:
        return self.job_key.partition("/")[0]


class StaleJobError(Exception):
    """The job has changed, or is gone, since it was read. The host has told the runtime what it is now."""


class NotYetError(Exception):
    """The token may be good, but that cannot be told at the moment."""


class Host(Protocol):
    # Progress alone is stored at most this often.
    progress_seconds: float
    # Of how many of a job's pods someone sees the steps.
    pods_shown: int

    async def store_status(self, job: TrainingJob, status: JobStatus) -> None:
        """Stores it only if the job is unchanged, and passes the result to `Runtime.see_job`."""

    async def create(self, job: TrainingJob, workers: list[Worker]) -> Diagnosis | None:
        """Passes each new worker to `Runtime.see_worker`. Returns what prevented the rest."""

    async def remove(self, job: TrainingJob, workers: list[Worker]) -> None: ...

    async def settle(self, job: TrainingJob, decision: Decision) -> None:
        """Frees the reservations that the job no longer wants, and deletes the job if its time is up."""

    async def identify(self, token: str) -> Caller | None: ...
