"""A job's output: from its pods while they have all of it, and else from the volume."""

import logging
from collections.abc import Iterator
from itertools import chain, islice

from paddlecrew.manifests import labels

from .connection import Json
from .errors import InvalidError, PaddlecrewError
from .following import Follower
from .jobs import Jobs, is_finished
from .loglines import LogLine, Wish
from .outputs import Folder, folder_of
from .places import left_behind, stored_job
from .pod_logs import PodLogs

_log = logging.getLogger("paddlecrew")


def job_logs(jobs: Jobs, name: str, wish: Wish, from_volume: bool, claim: str) -> Iterator[LogLine]:
    job = stored_job(jobs, name)
    if not job:
        return _from_volume(jobs, left_behind(jobs, name, claim), wish, None)
    folder = folder_of(job)
    if from_volume and not folder:
        raise InvalidError(f"the job {name} has no volume, so only its pods have its output")
    pods = [] if from_volume else jobs.pods_of(job)
    if from_volume or not _hold_everything(pods, job):
        if folder:
            return _from_volume(jobs, folder, wish, job)
        _log.warning("pods of %s are gone, and their output with them, as the job has no volume", name)
    logs = PodLogs(jobs, job, wish)
    if folder and wish.tail is None and logs.may_be_rotated(pods):
        try:
            lines = _from_volume(jobs, folder, wish, job)
            if first := list(islice(lines, 1)):
                return chain(first, lines)
        except PaddlecrewError as error:
            _log.warning("the start of this log may be missing, as the volume cannot be read: %s", error)
    return chain(logs.so_far(pods), Follower(jobs, job, logs).lines() if wish.follow else ())


def _from_volume(jobs: Jobs, folder: Folder, wish: Wish, job: Json | None) -> Iterator[LogLine]:
    from .volume_logs import volume_logs

    return volume_logs(jobs, folder, wish, job)


def _hold_everything(pods: list[Json], job: Json) -> bool:
    status = job.get("status", {})
    if not pods:
        return not status.get("attempt") and not (is_finished(job) and status.get("replicas"))
    marks = [pod["metadata"]["labels"] for pod in pods]
    trainers = sum(each[labels.ROLE] == "trainer" for each in marks)
    first = all(each[labels.ATTEMPT] == "0" for each in marks)
    return first and trainers >= status.get("replicas", 0) and not job["spec"].get("suspend")
