"""get, logs and kill."""

from typing import Any

from paddlecrew.api.job import TrainingJob
from paddlecrew.cli.display.printing import print_table
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError, NotFoundError
from paddlecrew.client.jobs.resource import Jobs, main_state, place_of
from paddlecrew.kube.api import Json, path_of
from paddlecrew.manifests import labels

_KILLED = "paddlecrew.io/killed"


def was_killed(job: TrainingJob) -> bool:
    return _KILLED in (job.metadata.annotations or {}) and (job.spec.suspend or job.status.finished)


def get(client: Client, _: dict[str, Any], *words: str) -> None:
    match words:
        case ["jobs"]:
            titles = ("NAME", "ACTIVE", "SUCC", "FAIL", "START", "COMP", "PS_READY", "PS_TOTAL", "STATUS")
            query = {"labelSelector": f"{labels.ROLE}=pserver", "fieldSelector": "status.phase=Running"}
            pods = client.connection.items(path_of("pods", client.namespace), query)
            owners = [pod["metadata"]["labels"][labels.JOB_UID] for pod in pods]
            print_table([titles, *(_job_row(job, owners.count(job.metadata.uid)) for job in client.list())])
        case ["workers", name]:
            print_table([("NAME", "STATUS", "START", "EXIT_CODE", "MSG"), *map(_worker_row, client.pods(name))])
        case ["quota"]:
            quotas = [
                each.get("status", {}) for each in client.connection.items(path_of("resourcequotas", client.namespace))
            ]
            rows = [
                (name, limit, each.get("used", {}).get(name, 0))
                for each in quotas
                for name, limit in each.get("hard", {}).items()
            ]
            print_table([("RESOURCE", "LIMIT", "USED"), *rows])
        case _:
            raise InvalidError("write: get jobs, get workers JOB, or get quota")


def _job_row(job: TrainingJob, ready: int) -> list[object]:
    status, ranks = job.status, job.status.ranks
    times = [f"{at:%Y-%m-%dT%H:%M:%SZ}" if at else "<nil>" for at in (status.start_time, status.completion_time)]
    phase = "Killed" if was_killed(job) and not status.finished else status.phase
    pservers = job.spec.pserver.replicas if job.spec.pserver else 0
    return [job.metadata.name, ranks.running, ranks.succeeded, ranks.failed, *times, ready, pservers, phase]


def _worker_row(pod: Json) -> list[object]:
    ended, status = main_state(pod).get("terminated", {}), pod["status"]
    return [
        pod["metadata"]["name"],
        status["phase"],
        status.get("startTime", "<nil>"),
        ended.get("exitCode", "<nil>"),
        ended.get("reason", "<nil>"),
    ]


def logs(client: Client, flags: dict[str, Any], name: str) -> None:
    role, rank = None, None
    if flags["w"]:
        places = {pod["metadata"]["name"]: place_of(pod) for pod in client.pods(name)}
        if flags["w"] not in places:
            raise NotFoundError(f"the job {name} has no worker {flags['w']}; see `paddlecloud get workers {name}`")
        role, rank = places[flags["w"]]
    for line in client.logs(name, role=role, rank=rank, tail=flags["n"] if flags["n"] > 0 else None):
        print(line.text if flags["w"] else line)


def kill(client: Client, flags: dict[str, Any], name: str) -> None:
    if flags["rm"]:
        client.delete(name)
        return
    job = client.get(name)
    stop = {} if job.status.finished else {"spec": {"suspend": True}}
    Jobs(client.connection).patch(job, {"metadata": {"annotations": {_KILLED: "true"}}} | stop)
