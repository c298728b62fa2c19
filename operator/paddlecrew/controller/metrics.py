"""What Prometheus sees. No label holds a name or a user's text, so there are few series and no tenant sees another."""

import logging
import time
from collections import Counter as Multiset
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import get_args

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from paddlecrew.api.status import ACTIVITIES, JobStatus, Phase, Time
from paddlecrew.coordinator.failure.signatures import EXCEPTION, EXITED, KILLED, SIGNATURES

disable_created_metrics()  # type: ignore[no-untyped-call]

_log = logging.getLogger(__name__)
_PHASES: tuple[Phase, ...] = get_args(Phase)
_ACTIVE = ("Pending", "Preparing", "Running", "Restarting", "Finishing")
_BUCKETS = (0.25, 1, 2.5, 5, 15, 30, 60, 120, 300, 900, 3600, 14400)
# A rank may give any reason of its own, and those count as Other.
REASONS = {signature.reason for signature in (*SIGNATURES, KILLED, EXCEPTION, EXITED)} | {
    *("PodDeleted", "Evicted", "Preempted", "PodRejected", "NodeLost", "AgentLost", "StorageLimit", "Stuck"),
    *("InitContainerFailed", "StartError", "AgentExited", "PodDeadlineExceeded", "PserverNeverListened", "Stalled"),
    *("NotReady", "ImagePullFailed", "MountFailed", "SandboxFailed", "ContainerNotStarting", "SecretMissing"),
    *("ConfigMapMissing", "ClaimSingleNode", "AgentNotReporting", "RankTablePending", "NoPython", "PodFailed"),
    *("ChangingOwnership", "Superseded", "Requested", "Other"),
}


class JobMetrics(Collector):
    """Follows the changes of each job's stored status."""

    def __init__(self, registry: CollectorRegistry, clock: Callable[[], float] = time.time) -> None:
        self._clock, self._counted_until = clock, clock()
        self._jobs: Multiset[str] = Multiset()
        self._seconds = dict.fromkeys(_ACTIVE, 0.0)
        # By activity: the jobs that are at it now, the sum of all accounts, and the highest sum that was shown.
        self._doing: Multiset[str] = Multiset()
        self._booked, self._shown = dict.fromkeys(ACTIVITIES, 0.0), dict.fromkeys(ACTIVITIES, 0.0)
        self._restarts = Counter("paddlecrew_restarts", "Restarts of a gang.", ["reason"], registry=registry)
        # A series that is born at 1 shows no increase.
        for reason in sorted(REASONS):
            self._restarts.labels(reason)
        self._start, self._recovery = (
            Histogram(f"paddlecrew_{name}_seconds", meaning, buckets=_BUCKETS, registry=registry)
            for name, meaning in (
                ("start", "From taking a job up, or resuming it, until its ranks start."),
                ("recovery", "From a fault until the ranks start again."),
            )
        )
        registry.register(self)

    def change(self, before: JobStatus | None, after: JobStatus | None) -> None:
        """None stands for a job that was not known, or is gone."""
        self._count_time()
        self._jobs.subtract([before.phase] if before else [])
        self._jobs.update([after.phase] if after else [])
        self._doing.subtract([before.timing.activity] if before and before.timing else [])
        self._doing.update([after.timing.activity] if after and after.timing else [])
        if not before or not after:
            return
        self._follow_account(before, after)
        fault = after.restart_cause
        if after.attempt > before.attempt and (fault or before.started):
            reason = fault.reason if fault else "Requested"
            self._restarts.labels(reason if reason in REASONS else "Other").inc()
        if after.phase == "Running" and before.phase != "Running":
            # A job is Pending also after it gave way, after a restart of its prepare step, and once it is resumed.
            if before.phase == "Pending":
                self._start.observe(self._clock() - _wanted_since(after, self._clock()))
            elif fault:
                self._recovery.observe(self._clock() - fault.time.timestamp())

    def collect(self) -> Iterator[Metric]:
        self._count_time()
        jobs = GaugeMetricFamily("paddlecrew_jobs", "TrainingJobs.", labels=["phase"])
        seconds = CounterMetricFamily("paddlecrew_job_seconds", "Time that all jobs have spent.", labels=["phase"])
        account = CounterMetricFamily("paddlecrew_activity_seconds", "The sum of status.time.", labels=["activity"])
        for phase in _PHASES:
            jobs.add_metric([phase], self._jobs[phase])
        for active, total in self._seconds.items():
            seconds.add_metric([active], total)
        for activity, total in self._booked.items():
            # A job may book time to another activity afterwards, and a counter that fell would seem to be reset.
            self._shown[activity] = max(self._shown[activity], total)
            account.add_metric([activity], self._shown[activity])
        yield from (jobs, seconds, account)

    def _follow_account(self, before: JobStatus, after: JobStatus) -> None:
        """The first account of a job that an older operator took up is of the past, and so is left out."""
        now = datetime.fromtimestamp(self._counted_until, timezone.utc)
        old, new = before.time_at(now) if before.start_time else Time(), after.time_at(now)
        if old and new:
            for activity in ACTIVITIES:
                self._booked[activity] += getattr(new, activity) - getattr(old, activity)

    def _count_time(self) -> None:
        now = self._clock()
        passed = max(now - self._counted_until, 0)
        for phase in _ACTIVE:
            self._seconds[phase] += self._jobs[phase] * passed
        for activity in ACTIVITIES:
            self._booked[activity] += self._doing[activity] * passed
        self._counted_until = now


def _wanted_since(status: JobStatus, now: float) -> float:
    """When the job was taken up, or last resumed."""
    return next((each.last_transition_time.timestamp() for each in status.conditions if each.type == "Suspended"), now)


REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
JOBS = JobMetrics(REGISTRY)
IN_CONTROL = Gauge("paddlecrew_in_control", "1 if this operator holds the Lease and decides.", registry=REGISTRY)
QUEUED_JOBS = Gauge("paddlecrew_queued_jobs", "Jobs that wait for the operator's next decision.", registry=REGISTRY)
OPEN_REQUESTS = Gauge("paddlecrew_open_api_requests", "Requests that wait or are in flight.", registry=REGISTRY)
REQUESTS = Counter("paddlecrew_api_requests", "Requests to the API server.", ["code"], registry=REGISTRY)


async def serve_metrics(address: str, port: int) -> web.AppRunner:
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(REGISTRY))
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, address, port).start()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
    except OSError as error:
        _log.warning("kubectl port-forward will not reach the metrics: %s", error)
    return runner
