"""A job's output: from its pods while they have all of it, and else from the volume."""

import logging
from collections.abc import Iterator
from itertools import chain, islice

from paddlecrew.agent.logs.log_file import NOT_WRITTEN, SHORTENED
from paddlecrew.api.job import TrainingJob
from paddlecrew.client.data import Data
from paddlecrew.client.errors import InvalidError, PaddlecrewError
from paddlecrew.client.jobs.output_folder import Folder, folder_of
from paddlecrew.client.jobs.resource import Jobs
from paddlecrew.client.jobs.run_search import RunSearch
from paddlecrew.kube.api import Json
from paddlecrew.manifests import labels

from .follow import LogFollower
from .lines import LogLine, LogQuery
from .pod_logs import PodLogs
from .volume_logs import volume_logs

_log = logging.getLogger("paddlecrew")


def job_logs(jobs: Jobs, name: str, log_query: LogQuery, from_volume: bool, claim: str) -> Iterator[LogLine]:
    job = jobs.stored(name)
    if not job:
        with Data(jobs.connection, claim) as data:
            return _from_volume(jobs, RunSearch(jobs, data, claim).folder_of(name), log_query, None)
    folder = folder_of(job)
    if from_volume:
        if not folder:
            raise InvalidError(f"the job {name} has no volume, so only its pods have its output")
        return _from_volume(jobs, folder, log_query, job)
    pods, logs = jobs.pods_of(job), PodLogs(jobs.connection, job, log_query)
    if folder and not _have_whole_log(pods, job):
        return _from_volume(jobs, folder, log_query, job)
    if not _have_whole_log(pods, job):
        _log.warning("the output of any pod of %s that is gone is missing, as the job has no volume", name)
    if lacking := logs.lacking(pods):
        why = "the job has no volume" if not folder else "the volume has none of it"
        try:
            lines = _from_volume(jobs, folder, log_query, job) if folder else iter(())
            if first := list(islice(lines, 1)):
                return chain(first, lines)
        except PaddlecrewError as error:
            why = f"the volume cannot be read: {error}"
        more = f" and {len(lacking) - 1} more" if lacking[1:] else ""
        _log.warning("the start of the output of %s%s may be missing: the node lacks it, and %s", lacking[0], more, why)
    return chain(logs.so_far(pods), LogFollower(jobs, job, logs).lines() if log_query.follow else ())


def _from_volume(jobs: Jobs, folder: Folder, log_query: LogQuery, job: TrainingJob | None) -> Iterator[LogLine]:
    # A full volume has no room even for a note in the log.
    for warning in (job.status.warnings if job else None) or ():
        if warning.reason in (SHORTENED, NOT_WRITTEN):
            _log.warning("%s", warning.message)
    return volume_logs(jobs, folder, log_query, job)


def _have_whole_log(pods: list[Json], job: TrainingJob) -> bool:
    status = job.status
    if not pods:
        return not status.attempt and not (job.status.finished and status.replicas)
    marks = [pod["metadata"]["labels"] for pod in pods]
    roles = [each[labels.ROLE] for each in marks]
    pservers = job.spec.pserver.replicas if job.spec.pserver and status.replicas else 0
    first = all(each[labels.ATTEMPT] == "0" for each in marks) and not status.gang.places
    # A restart that no failure accounts for may have been to a smaller size, which leaves no trace among the pods.
    same_size = status.attempt <= status.restarts
    present = roles.count("trainer") >= status.replicas and roles.count("pserver") >= pservers
    return first and same_size and present and not job.spec.suspend
