"""Follows jobs to their end."""

from collections.abc import Iterator, Sequence

from paddlecrew.api.job import TrainingJob
from paddlecrew.client.errors import NotFoundError, WaitTimeoutError

from .resource import Jobs, StoredJob


def versions(jobs: Jobs, name: str, timeout: float | None = None) -> Iterator[StoredJob]:
    """The job as it is, and after each change. The last has ended."""
    last = jobs.get(name)
    yield last
    for found in () if last.status.finished else jobs.watch(name, None, timeout):
        if not (now := found.get(last.metadata.uid)):
            raise _deleted(name)
        if now.metadata.resource_version != last.metadata.resource_version:
            yield (last := now)
        if last.status.finished:
            return
    if not last.status.finished:
        raise _too_long([last], timeout)


def as_completed(
    jobs: Jobs, names: Sequence[str], selector: str | None, phase: str | None, timeout: float | None
) -> Iterator[StoredJob]:
    """Each job once it has the phase, or has ended. With no names: all that match, also those that come meanwhile."""
    awaited: dict[str, StoredJob] = {}
    arrived: set[str] = set()
    deleted: list[str] = []
    wanted = set(names)
    for found in jobs.watch(names[0] if len(wanted) == 1 else None, selector, timeout):
        chosen = {uid: job for uid, job in found.items() if not wanted or job.metadata.name in wanted}
        if not awaited and not arrived:
            if absent := wanted - {job.metadata.name for job in chosen.values()}:
                raise jobs.missing(min(absent))
            if not chosen:
                raise jobs.missing(f"that matches {selector}" if selector else "at all")
        deleted += [job.metadata.name for uid, job in awaited.items() if uid not in chosen]
        awaited = {uid: job for uid, job in chosen.items() if uid not in arrived}
        for uid in [uid for uid, job in awaited.items() if job.status.finished or _is_in(job, phase)]:
            arrived.add(uid)
            yield awaited.pop(uid)
        if not awaited:
            break
    else:
        raise _too_long(list(awaited.values()), timeout)
    if deleted:
        raise _deleted(", ".join(deleted))


def _is_in(job: TrainingJob, phase: str | None) -> bool:
    """Right after a change, status still describes the spec before it."""
    return job.status.phase == phase and job.status.observed_generation == job.metadata.generation


def _deleted(name: str) -> NotFoundError:
    return NotFoundError(f"{name} was deleted before it ended")


def _too_long(awaited: list[StoredJob], timeout: float | None) -> WaitTimeoutError:
    first, more = awaited[0], f" (and {len(awaited) - 1} more)" if awaited[1:] else ""
    message = first.status.message
    state = f"{first.metadata.name}{more} is still {first.status.phase} after {timeout:g} s"
    return WaitTimeoutError(f"{state}: {message}" if message else state)
