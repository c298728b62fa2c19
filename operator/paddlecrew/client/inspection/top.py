"""What each rank of a running job uses. The operator knows all of it, so it is enough to ask through one pod."""

from contextlib import closing
from http import HTTPStatus
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from paddlecrew.client.errors import ForbiddenError, PaddlecrewError
from paddlecrew.client.jobs.resource import Jobs, main_state, pod_selector
from paddlecrew.coordinator.text import head
from paddlecrew.errors import BrokenStreamError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.protocol.messages import USAGE_PATH, Usage
from paddlecrew.staging.remote.wire import SILENCE_SECONDS

from .ranks import started_job
from .session import Session, describe, is_on_lost_node

_PODS_LISTED, _PODS_TRIED = 32, 3


class RankUsage(NamedTuple):
    """None stands for what is not known."""

    role: str
    rank: int
    node: str | None
    state: str | None
    # For how many seconds the rest has been known.
    age: float | None
    step: int | None
    step_seconds: float | None
    # Shares of a step, from 0 to 1.
    loading: float | None
    computing: float | None
    waiting: float | None
    cores: float | None
    # Bytes, of its largest process.
    memory: int | None
    gpu: float | None
    gpu_memory: int | None


class _Row(BaseModel, allow_inf_nan=False):
    role: str
    rank: int
    node: str | None = None
    state: str | None = None
    age: float | None = None
    step: int | None = None
    steps_per_second: float | None = None
    usage: Usage | None = None


def usage_of(jobs: Jobs, name: str) -> list[RankUsage]:
    job = started_job(jobs, name)
    query = {"labelSelector": pod_selector(job), "fieldSelector": "status.phase=Running", "limit": _PODS_LISTED}
    pods = jobs.connection.request("GET", path_of("pods", jobs.namespace), None, query)["items"] or []
    pods = [pod for pod in pods if "running" in main_state(pod) and not is_on_lost_node(pod)]
    why = "none of its pods is running"
    for pod in pods[:_PODS_TRIED]:
        try:
            return list(map(_flat, _ask(jobs, pod)))
        except ForbiddenError:
            raise
        except (BrokenStreamError, PaddlecrewError, ValidationError) as error:
            why = f"{describe(pod)}: {head(str(error), 300)}"
    raise PaddlecrewError(f"cannot ask the operator about the ranks of {name}; {why}")


def _ask(jobs: Jobs, pod: Json) -> list[_Row]:
    with closing(Session(jobs.connection, pod, "top", SILENCE_SECONDS)) as session:
        session.send(path=USAGE_PATH)
        answer = session.receive()
    if answer["code"] == HTTPStatus.NOT_FOUND:
        raise PaddlecrewError("the operator is too old for this command; upgrade the chart")
    if answer["code"] != HTTPStatus.OK:
        raise PaddlecrewError(answer["text"])
    return TypeAdapter(list[_Row]).validate_json(answer["text"])


def _flat(row: _Row) -> RankUsage:
    usage = row.usage or Usage()
    seconds = 1 / row.steps_per_second if row.steps_per_second else None
    loading = computing = waiting = None
    if usage.steps and (mean := usage.steps.mean).seconds:
        seconds = mean.seconds
        loading, computing, waiting = (round(each / seconds, 3) for each in mean.parts)
        computing, waiting = (computing, waiting) if usage.steps.sees_waits else (None, None)
    gpu, gpu_memory = (usage.gpus.busy, usage.gpus.memory) if usage.gpus else (None, None)
    place = row.role, row.rank, row.node, row.state, row.age, row.step
    return RankUsage(*place, seconds, loading, computing, waiting, usage.cores, usage.memory, gpu, gpu_memory)
