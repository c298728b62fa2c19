"""get, logs and kill."""

from typing import Any

from paddlecrew.cli.display.printing import print_table
from paddlecrew.client.client import Client
from paddlecrew.client.errors import InvalidError, NotFoundError
from paddlecrew.client.jobs.resource import Jobs, is_finished, main_state, phase_of, place_of
from paddlecrew.kube.api import Json, path_of
from paddlecrew.manifests import labels

_KILLED = "paddlecrew.io/killed"


def was_killed(job: Json) -> bool:
    return _KILLED in job["metadata"].get("annotations", {}) and bool(job["spec"].get("suspend") or is_finished(job))


def get(client: Client, _: dict[str, Any], *words: str) -> None:
    match words:
        case ["jobs"]:
            titles = ("NAME", "ACTIVE", "SUCC", "FAIL", "START", "COMP", "PS_READY", "PS_TOTAL", "STATUS")
            query = {"labelSelector": f"{labels.ROLE}=pserver", "fieldSelector": "status.phase=Running"}
            pods = client.connection.items(path_of("pods", client.namespace), query)
            owners = [pod["metadata"]["labels"][labels.JOB_UID] for pod in pods]
            print_table([titles, *(_job_row(job, owners.count(job["metadata"]["uid"])) for job in client.documents())])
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


def _job_row(job: Json, ready: int) -> list[object]:
    status = job.get("status", {})
    counts = [status.get("ranks", {}).get(state, 0) for state in ("running", "succeeded", "failed")]
    times = [status.get(field, "<nil>") for field in ("startTime", "completionTime")]
    phase = "Killed" if was_killed(job) and not is_finished(job) else phase_of(job)
    return [job["metadata"]["name"], *counts, *times, ready, job["spec"].get("pserver", {}).get("replicas", 0), phase]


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
    job = client.document(name)
    stop = {} if is_finished(job) else {"spec": {"suspend": True}}
    Jobs(client.connection).patch(job, {"metadata": {"annotations": {_KILLED: "true"}}} | stop)
