"""The bar that a transfer shows on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# Quicker work needs no bar, nor the time that it takes to import one.
_QUIET_SECONDS = 0.5
_STEP_SECONDS = 0.1


class _Bar:
    def __init__(self) -> None:
        self._display: Progress | None = None
        self._stage = ""
        self._due = time.monotonic() + _QUIET_SECONDS

    def update(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() < self._due or not total:
            return
        self._due = time.monotonic() + _STEP_SECONDS
        self._display = self._display or _start()
        if stage != self._stage:
            for earlier in self._display.task_ids:
                self._display.remove_task(earlier)
            self._display.add_task(stage, total=total, completed=done)
            self._stage = stage
        self._display.update(self._display.task_ids[0], total=total, completed=done)

    def close(self) -> None:
        if self._display:
            self._display.stop()


def _start() -> "Progress":
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        "{task.description}",
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    display.start()
    return display


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Gives None unless stderr is a terminal."""
    bar = _Bar()
    try:
        yield bar.update if sys.stderr.isatty() else None
    finally:
        bar.close()
