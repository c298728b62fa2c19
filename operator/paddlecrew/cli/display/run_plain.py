"""Shows a local run as plain lines, for a pipe or a file."""

import os
import threading
import time
from contextlib import suppress
from typing import TextIO

from paddlecrew.api.job import TrainingJob
from paddlecrew.protocol.messages import RankReport

from .job_summary import describe_progress, headline

_PROGRESS_SECONDS = 5


class PlainDisplay:
    def __init__(self, stream: TextIO) -> None:
        self._descriptor, self._lock = stream.fileno(), threading.Lock()
        self._job: TrainingJob | None = None
        self._headline, self._progress, self._progress_at = "", "", 0.0

    def output(self, lines: bytes) -> None:
        # Training goes on when the reader has left, as `head` does.
        with self._lock, suppress(OSError):
            while lines:
                lines = lines[os.write(self._descriptor, lines) :]

    def note(self, text: str) -> None:
        self.output(f"{text}\n".encode(errors="replace"))

    def update(self, job: TrainingJob, ranks: dict[str, RankReport]) -> None:
        self._job, status = job, job.status
        self._show_progress(job, ranks)
        # The last word waits for the ranks' last lines, and passing states are not worth a line.
        if not status.finished and status.phase != "Suspended" and status.reason not in ("Starting", "Stopping"):
            line = headline(job)
            if line != self._headline and status.start_time:
                self._headline = line
                self.note(line)

    def _show_progress(self, job: TrainingJob, ranks: dict[str, RankReport]) -> None:
        progress, now = describe_progress(job.status.progress), time.monotonic()
        if progress != self._progress and now - self._progress_at > _PROGRESS_SECONDS and job.status.started:
            self._progress, self._progress_at = progress, now
            self.note(f"{job.metadata.name}: {progress}")

    def close(self) -> None:
        if not self._job:
            return
        if progress := describe_progress(self._job.status.progress):
            self.note(f"{self._job.metadata.name}: {progress}")
        interrupted = self._job.status.phase == "Suspended"
        self.note(f"{self._job.metadata.name}: Interrupted" if interrupted else headline(self._job))
