"""What the status screen and the dashboard both tell of one job, as plain text."""

import posixpath
from contextlib import suppress
from typing import NamedTuple

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.status import Activity, JobStatus, Ranks
from paddlecrew.client.client import Client
from paddlecrew.client.errors import ForbiddenError
from paddlecrew.client.jobs.resource import is_spare, main_state, place_of
from paddlecrew.coordinator.status.indexes import parse_indexes
from paddlecrew.coordinator.text import count, plain
from paddlecrew.kube.api import Json
from paddlecrew.names import DEFAULT_CLAIM

from .printing import age, span

# The first that any rank of a group has stands for the group.
RANK_STATES = {"failed": "failed", "waiting": "not running", "running": "running", "done": "done"}


class PodRow(NamedTuple):
    place: str
    state: str
    node: str
    duty: str


def describe_life(job: TrainingJob) -> str:
    status, facts = job.status, []
    if status.start_time and status.completion_time:
        facts.append(f"took {age(status.start_time, status.completion_time)}, ended {age(status.completion_time)} ago")
    elif status.start_time:
        facts.append(f"submitted {age(status.start_time)} ago")
    if status.restarts:
        facts.append(f"{status.restarts} of {count(job.spec.recovery.max_restarts, 'restart')}")
    return ", ".join(facts)


def describe_time(status: JobStatus) -> dict[Activity, str]:
    """The activities that have taken any time."""
    if not (time := status.time_at()):
        return {}
    spent = {name: f"{name} {span(seconds)}" for name, seconds in time.seconds.items() if round(seconds)}
    if "training" in spent and not status.has_stepped:
        spent["training"] = f"running {span(time.training)} with no step seen"
    return spent


def describe_useful(status: JobStatus) -> str:
    time = status.time_at()
    return f"{int((time.useful_share or 0) * 100)}% useful" if time and status.has_stepped else ""


def describe_spares(job: TrainingJob) -> str:
    if not (spares := job.status.spares) or not job.spec.trainer.spares:
        return ""
    return f"{spares.ready} of {job.spec.trainer.spares} ready" + (f"; {spares.message}" if spares.message else "")


def paths_of(job: TrainingJob) -> list[tuple[str, str]]:
    """Its places on the volume, each with a label. Of several results, only the first has one."""
    if not (volume := job.spec.volume):
        return []
    claim = "" if volume.claim_name == DEFAULT_CLAIM else f" on {volume.claim_name}"
    results = [("" if at else "Results", path) for at, path in enumerate((job.status.results or [])[:3])]
    paths = (("Output", job.output_dir), *results, ("Code", volume.working_dir))
    return [(label, plain(posixpath.join(volume.sub_path or "", path)) + claim) for label, path in paths if path]


def rank_map(ranks: Ranks, each: int) -> list[str]:
    """The state of each group of so many ranks."""
    # A very long list of running ranks is cut short in status.
    rest = "running" if ranks.running_indexes.endswith("...") else "waiting"
    groups = {"running": ranks.running_indexes, "done": ranks.succeeded_indexes, "failed": ranks.failed_indexes}
    states = {rank: state for state, indexes in groups.items() for rank in parse_indexes(indexes)}
    cells = [
        {states.get(rank, rest) for rank in range(first, min(first + each, ranks.total))}
        for first in range(0, ranks.total, each)
    ]
    return [next(state for state in RANK_STATES if state in cell) for cell in cells]


def few_pods(client: Client, job: TrainingJob, most: int) -> list[Json]:
    """None for a job that has ended, or that should have more than `most`."""
    with suppress(ForbiddenError):
        few = sum(job.spec.pods_in("Running").values()) <= most
        return client.pods(job)[: 2 * most] if few and not job.status.finished else []
    return []


def pod_row(job: TrainingJob, pod: Json) -> PodRow:
    return PodRow("{}-{}".format(*place_of(pod)), _pod_state(pod), pod["spec"].get("nodeName", ""), _duty(job, pod))


def _pod_state(pod: Json) -> str:
    waiting = main_state(pod).get("waiting", {}).get("reason")
    return "Terminating" if "deletionTimestamp" in pod["metadata"] else str(waiting or pod["status"]["phase"])


def _duty(job: TrainingJob, pod: Json) -> str:
    """For a pod whose name does not tell."""
    (role, index), members = place_of(pod), parse_indexes(job.status.gang.members)
    if role != "trainer" or "deletionTimestamp" in pod["metadata"]:
        return ""
    if index not in members:
        return "spare" if is_spare(job, pod) else ""
    if members.index(index) == index:
        return ""
    each = job.status.ranks.total // len(members)
    first = members.index(index) * each
    return f"rank {first}" if each == 1 else f"ranks {first}-{first + each - 1}"
