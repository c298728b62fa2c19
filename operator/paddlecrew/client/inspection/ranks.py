"""Which pod runs which rank."""

from typing import NamedTuple

from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError
from paddlecrew.client.jobs.resource import Jobs, StoredJob, place_of
from paddlecrew.coordinator.status.indexes import parse_indexes
from paddlecrew.coordinator.text import head
from paddlecrew.kube.api import Json
from paddlecrew.manifests import labels
from paddlecrew.protocol.roles import ROLES

NO_POD = "has no pod"


class Rank(NamedTuple):
    role: str
    number: int
    pod: Json | None
    # Its place in the pod.
    local: int

    @property
    def name(self) -> str:
        return f"{self.role}-{self.number}"


def started_job(jobs: Jobs, name: str) -> StoredJob:
    job = jobs.get(name)
    if not (status := job.status).started:
        why = f" ({head(status.reason, 64)})" if status.reason else ""
        hint = f"paddlecrew {'logs' if status.finished else 'resume' if job.spec.suspend else 'status'} {name}"
        raise ConflictError(f"no rank of {name} runs, as its phase is {status.phase}{why}; see `{hint}`")
    return job


def running_ranks(jobs: Jobs, name: str, role: str | None, number: int | None) -> list[Rank]:
    """Those of a role, or of all. A number with no role is that of a trainer or, in its phase, of a step."""
    if role is not None and role not in ROLES:
        raise InvalidError(f"there is no role {role!r}; the roles are {', '.join(ROLES)}")
    job = started_job(jobs, name)
    spec, status = job.spec, job.status
    # A pod that is stuck on a dead node has the place of its successor.
    by_age = sorted(jobs.pods_of(job), key=lambda pod: int(pod["metadata"]["labels"][labels.ATTEMPT]))
    pods = {place_of(pod): pod for pod in by_age}
    ranks: list[Rank] = []
    for each, traits in reversed(ROLES.items()):
        if traits.phase == status.phase:
            indexes = parse_indexes(status.gang.members) if traits.trains else range(spec.replicas_of(each))
            places = ((index, local) for index in indexes for local in range(spec.processes_of(each)))
            ranks += (Rank(each, at, pods.get((each, index)), local) for at, (index, local) in enumerate(places))
    roles = list(dict.fromkeys(rank.role for rank in ranks))
    role = role or (next(iter(roles), None) if number is not None else None)
    ranks = [rank for rank in ranks if role in (None, rank.role)]
    if not ranks:
        raise NotFoundError(f"{name} runs no {role or 'rank'} now" + (f", only {' and '.join(roles)}" if roles else ""))
    if number is not None and number not in range(len(ranks)):
        known = f"its {role} ranks are 0 to {len(ranks) - 1}" if ranks[1:] else f"its only {role} rank is 0"
        raise NotFoundError(f"{name} has no rank {number}; {known}")
    return ranks if number is None else [ranks[number]]
