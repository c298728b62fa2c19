"""After the job's end: lets the agents go, frees what lingers, and deletes the job when its time is up."""

import json
from typing import Any

from paddlecrew.api.job import TrainingJob
from paddlecrew.inpod.protocol import Orders

from .turn import Turn
from .world import Worker

_EXIT_SECONDS = 15


def wrap_up(turn: Turn) -> None:
    status, world = turn.status, turn.world
    ended_at = status.completion_time.timestamp() if status.completion_time else turn.now
    leave = Orders("exit", status.attempt, succeeded=status.phase == "Succeeded")
    for worker in world.workers.values():
        prepared = worker.role == "prepare" and status.holds("Prepared")
        dismiss(turn, worker, Orders("exit", status.attempt, succeeded=True) if prepared else leave, ended_at)
    # The agent that leaves the result is one that is sure to get these orders.
    waiting = (name for name, heard in world.heard.items() if heard.silent_since is None and name in world.workers)
    writer = next((name for name in waiting if not world.heard[name].following.startswith("exit")), None)
    if writer and status.output_dir:
        turn.decision.orders[writer] = Orders(
            "exit", status.attempt, succeeded=leave.succeeded, result=_result(world.job)
        )
    ttl = turn.spec.ttl_seconds_after_finished
    turn.decision.delete_job = ttl is not None and turn.passed(ended_at + ttl)


def dismiss(turn: Turn, worker: Worker, orders: Orders, since: float) -> None:
    """The pod stays for its logs, unless it never ran or something, such as a mesh's sidecar, keeps it running."""
    turn.decision.orders[worker.name] = orders
    never_ran = not worker.started_at and worker.name not in turn.world.heard
    overdue_at = max(since, turn.world.listening_since) + worker.grace_seconds + _EXIT_SECONDS
    if worker.gone or (not worker.released and (never_ran or turn.passed(overdue_at))):
        turn.remove(worker)


def _result(job: TrainingJob) -> str:
    document = job.to_json()
    # kubectl keeps a copy of the whole spec in an annotation.
    document["metadata"].pop("annotations", None)
    return json.dumps(_without_values(document), indent=2, ensure_ascii=False) + "\n"


def _without_values(node: Any) -> Any:
    """People put secrets in variables, and more people can read the volume than the job."""
    if isinstance(node, list):
        return [_without_values(item) for item in node]
    if not isinstance(node, dict):
        return node
    hidden = {"value": "(not stored)"} if "name" in node and "value" in node else {}
    return {key: _without_values(value) for key, value in node.items()} | hidden
