"""Background tasks."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

_alive: set[asyncio.Task[Any]] = set()  # The loop holds tasks only weakly.


def spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    task = asyncio.create_task(work)
    _alive.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _alive.discard(task)
    if not task.cancelled() and task.exception():
        logging.error("a task failed", exc_info=task.exception())


async def cancel_all() -> None:
    while _alive:
        for task in _alive:
            task.cancel()
        await asyncio.wait(_alive)


async def race(*works: Coroutine[Any, Any, Any]) -> None:
    """Runs until one of them ends, and cancels the rest."""
    tasks = [spawn(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
