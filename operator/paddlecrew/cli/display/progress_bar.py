"""The bar that a transfer shows on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# Quicker work needs no bar, nor the time that it takes to import one.
_QUIET_SECONDS = 0.5
_STEP_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Gives None unless stderr is a terminal."""
    due = time.monotonic() + _QUIET_SECONDS

    def update(stage: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() < due or not total:
            return
        due, bar = time.monotonic() + _STEP_SECONDS, display()
        if bar.tasks[0].description != stage:
            bar.reset(bar.task_ids[0], description=stage, total=total, completed=done)
        bar.update(bar.task_ids[0], total=total, completed=done)

    with ExitStack() as stack:
        display = cache(lambda: stack.enter_context(_new_display()))
        yield update if sys.stderr.isatty() else None


def _new_display() -> "Progress":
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
    display.add_task("")
    return display
