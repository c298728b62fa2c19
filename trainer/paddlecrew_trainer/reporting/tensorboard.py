"""A run's figures as event files, which TensorBoard draws."""

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

# Importing tensorboardX takes a while, so even the first points wait this long.
SECONDS_BETWEEN_WRITES = 5

log = logging.getLogger(__name__)


class EventWriter:
    def __init__(self, folder: Path) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        self._file = folder / f"events.out.tfevents.{time.time_ns()}"
        self._unwritten: list[tuple[float, int, dict[str, float]]] = []
        self._written_at = time.monotonic()
        self._first_step: int | None = None

    def begin_after(self, step: int) -> None:
        """Has TensorBoard forget what an earlier attempt drew beyond this step, since that work was lost."""
        self._first_step = step + 1

    def add(self, step: int, group: str, figures: Mapping[str, float]) -> None:
        finite = {f"{group}/{name}": value for name, value in figures.items() if math.isfinite(value)}
        self._unwritten.append((time.time(), step, finite))
        if time.monotonic() - self._written_at >= SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        points, self._unwritten, self._written_at = self._unwritten, [], time.monotonic()
        if not points:
            return
        from tensorboardX.proto.event_pb2 import Event, SessionLog
        from tensorboardX.proto.summary_pb2 import Summary
        from tensorboardX.record_writer import RecordWriter

        events = [
            Event(
                wall_time=at,
                step=step,
                summary=Summary(value=[{"tag": t, "simple_value": v} for t, v in figures.items()]),
            )
            for at, step, figures in points
        ]
        try:
            if self._first_step is not None:
                self._file.parent.mkdir(exist_ok=True)
                self._writer, began = RecordWriter(str(self._file)), points[0][0]
                start = Event(wall_time=began, step=self._first_step, session_log=SessionLog(status=SessionLog.START))
                events = [Event(wall_time=began, file_version="brain.Event:2"), start, *events]
                self._first_step = None
            for event in events:
                self._writer.write(event.SerializeToString())
            self._writer.flush()
        except OSError as error:
            # A gap in a curve is no reason to end the training.
            log.warning("cannot write curves to %s: %s", self._file, error.strerror)
