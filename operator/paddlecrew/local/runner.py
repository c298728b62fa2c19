"""Runs one job here until it ends or is interrupted."""

import asyncio
import signal
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from paddlecrew.agent.probe.checkpoints.journal import Journal
from paddlecrew.agent.process.procfs import adopt_orphans
from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import SpecError
from paddlecrew.names import FIRST_UID_NOTE
from paddlecrew.protocol.messages import RankReport
from paddlecrew.runtime.endpoint import serve

from .agents import AgentPlans
from .host import LocalHost
from .volumes import folders_of

_REFRESH_SECONDS = 0.25


class Display(Protocol):
    def output(self, lines: bytes) -> None:
        """Called from other threads."""

    def note(self, text: str) -> None: ...

    def update(self, job: TrainingJob, ranks: dict[str, RankReport]) -> None: ...


async def run_job(
    job: TrainingJob, volume: Path | None, datasets: dict[str, Path], display: Display, retry: bool = False
) -> TrainingJob:
    """Returns the final resource. An interrupt suspends the job, so that its ranks can save. Raises SpecError."""
    job = job.model_copy(update={"metadata": job.metadata.model_copy(update={"uid": str(uuid.uuid4())})})
    if job.spec.trainer.spares:
        display.note("trainer.spares has no effect here, where there is no other node.")
        trainer = job.spec.trainer.model_copy(update={"spares": None})
        job = job.model_copy(update={"spec": job.spec.model_copy(update={"trainer": trainer})})
    adopt_orphans()
    with tempfile.TemporaryDirectory(prefix="paddlecrew-", ignore_cleanup_errors=True) as scratch:
        folders = folders_of(job, volume, datasets, Path(scratch))
        job = _as_retry(job, folders.output) if retry else job
        plans = AgentPlans(job, folders, Path(scratch))
        host = LocalHost(job, plans, display.output)
        for text in plans.notes:
            display.note(text)
        if not folders.output.is_relative_to(scratch):
            display.note(f"Output goes to {folders.output}")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, _interrupt, host, display)
        server = await serve(host.runtime, "127.0.0.1", 0)
        try:
            host.url = f"http://127.0.0.1:{server.addresses[0][1]}"
            host.runtime.start()
            await _watch(host, display)
        finally:
            host.runtime.halt()
            await server.cleanup()
    return host.job


def _as_retry(job: TrainingJob, output: Path) -> TrainingJob:
    if not (job.spec.volume and job.spec.volume.output):
        raise SpecError("spec.volume.output: --retry needs it, to name the folder of the run to go on from")
    records = Journal(str(output), "trainer-0").read()
    lineages = [each.lineage for each in records.saves.values()] or [each.lineage for each in records.starts.values()]
    notes = (job.metadata.annotations or {}) | {FIRST_UID_NOTE: lineages[-1] if lineages else job.metadata.uid}
    return job.model_copy(update={"metadata": job.metadata.model_copy(update={"annotations": notes})})


async def _watch(host: LocalHost, display: Display) -> None:
    ranks: dict[str, RankReport] = {}
    while True:
        host.changed.clear()
        ranks |= _ranks(host)
        display.update(host.job, ranks)
        if not host.agents and (host.job.status.finished or host.job.status.phase == "Suspended"):
            return
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(host.changed.wait(), _REFRESH_SECONDS)


def _interrupt(host: LocalHost, display: Display) -> None:
    if host.job.spec.suspend:
        for name in host.agents:
            host.signal_agent(name, signal.SIGKILL)
        return
    display.note("Stopping the ranks; press Ctrl-C again to kill them")
    host.update(host.job.model_copy(update={"spec": host.job.spec.model_copy(update={"suspend": True})}))


def _ranks(host: LocalHost) -> dict[str, RankReport]:
    received = host.runtime.jobs[host.job.key].mailbox.received
    return {
        f"{worker.role}-{worker.index * host.job.spec.processes_of(worker.role) + local}": rank
        for worker in host.workers.values()
        if worker.name in received
        for local, rank in enumerate(received[worker.name].report.ranks)
    }
