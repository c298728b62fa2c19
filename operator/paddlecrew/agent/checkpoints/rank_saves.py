"""The agent's care for what one rank saves: where it resumes, where its results are, and tidying up after it."""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from typing import Callable

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.agent.probe.channel import JobInfo
from paddlecrew.agent.probe.checkpoints.journal import Journal, named_sources
from paddlecrew.agent.storage.health import storage_fault
from paddlecrew.agent.storage.results import Results, rescue
from paddlecrew.protocol.messages import Diagnosis, Resumed
from paddlecrew.protocol.settings import Settings

from .resume import Checkpoints, clear_drafts, marks_of

_SCAN_SECONDS = 30
_OF_THE_RANK = re.compile(r"\$\((\w*RANK\w*|LOG_DIR|DEVICE_ID|PADDLE_TRAINER_ID)\)")


def job_of(settings: Settings, environment: dict[str, str], attempt: int, rank: str) -> JobInfo:
    data = environment["DATA_DIR"]
    return JobInfo(
        rank=rank,
        run=f"{settings.job}-attempt-{attempt}",
        lineage=settings.lineage,
        is_first_run=not attempt and not settings.is_retry,
        auto_resume=settings.auto_resume,
        image=settings.image,
        arguments=settings.arguments,
        data_dir=os.path.realpath(data),
        output_dir=os.path.realpath(environment["OUTPUT_DIR"]),
        framework=settings.framework,
        processes=settings.processes,
        names_rank_id=settings.names_rank_id,
        agent=os.getpid(),
        working_dir=os.path.realpath(os.path.join(data, settings.working_dir) if settings.working_dir else "."),
    )


class RankSaves:
    """Once the rank runs, only a thread of this class touches the volume, which may hang."""

    def __init__(self, job: JobInfo, results: Results | None, on_idle: Callable[[], None]) -> None:
        self.job, self._results, self._on_idle = job, results, on_idle
        self._pattern: str | None = None
        self._scan_at, self._has_saved, self._ended = 0.0, False, False
        self._probed = False
        # What it has saved on the pod's own disk, since it last saved anywhere else.
        self._in_pod: set[str] = set()
        self._has_volume = self.rescuing = False
        self.failure: Diagnosis | None = None
        self._journal = Journal(job.output_dir, job.rank)
        # Set when the latest work in the background is done. Each waits for the one before it.
        self._done: threading.Event | None = None

    def prepare(self, settings: Settings, environment: dict[str, str], checkpoints: Checkpoints) -> Resumed | None:
        """Returns the checkpoint of spec.resume, if there is one."""
        self._has_volume = not settings.loses_output
        clear_drafts(self.job)
        if self.job.rank == "trainer-0":
            checkpoints.prune_kept()
        if not settings.checkpoint_pattern:
            return None
        owner = self.job.rank if _OF_THE_RANK.search(settings.checkpoint_pattern) else "trainer-0"
        pattern = expand(settings.checkpoint_pattern, environment)
        if owner == self.job.rank:
            self._pattern, run = pattern, self.job.run
            self._journal.describe_program(run, self.job, named_sources(settings.command))
            self._journal.append("start", run, lineage=self.job.lineage, program=run, found=marks_of(pattern, self.job))
        return checkpoints.newest(pattern, owner, shared=not settings.owns_working_dir)

    def is_probed(self) -> None:
        """Call it when a process has a framework whose saves the probe sees."""
        if self._pattern and not self._probed:
            self._probed = True
            self._in_background(lambda: self._journal.append("start", self.job.run, probed=True))

    def saved(self, path: str, goes_with_pod: bool) -> None:
        self._has_saved = True
        if not goes_with_pod:
            self._in_pod.clear()
        elif self._has_volume:
            self._in_pod.add(path)
        if self._results and self._results.saved(path):
            self._scan_at = 0

    def update(self, now: float) -> None:
        if self._results and now > self._scan_at and self.idle and not self._ended:
            self._scan_at = now + _SCAN_SECONDS
            self._in_background(self._results.scan)

    def abandon(self) -> None:
        """Nothing more is written for it."""
        self._ended = True

    def end(self, succeeded: bool) -> None:
        """Call it when none of the rank's processes is left."""
        if self._ended:
            return
        self._ended = True
        if pattern := self._pattern:
            self._in_background(lambda: self._journal.append("start", self.job.run, left=marks_of(pattern, self.job)))
        if succeeded and self._in_pod:
            self.rescuing = True
            self._in_background(self._rescue)
        if succeeded and self._has_saved:
            self._in_background(lambda: clear_drafts(self.job))
        if results := self._results:
            self._in_background(lambda: results.scan(link=True))

    def _rescue(self) -> None:
        try:
            rescue(self.job, list(self._in_pod))
        except OSError as error:
            self.failure = storage_fault(error)
        finally:
            self.rescuing = False

    @property
    def idle(self) -> bool:
        return not self._done or self._done.is_set()

    @property
    def results(self) -> list[str]:
        return self._results.paths if self._results else []

    def _in_background(self, work: Callable[[], None]) -> None:
        def run(before: threading.Event | None, done: threading.Event) -> None:
            if before:
                before.wait()
            try:
                with suppress(OSError):
                    work()
            finally:
                done.set()
                self._on_idle()

        before, self._done = self._done, threading.Event()
        threading.Thread(target=run, args=(before, self._done), daemon=True).start()
