"""Restarts and gang scheduling, which Kubeflow and paddle-operator describe in much the same words."""

from collections.abc import Collection

from paddlecrew.api.model import Json
from paddlecrew.api.spec import Recovery

from .fields import Fields, given
from .replicas import Replicas

_GANGS = {"volcano": "volcano", "scheduler-plugins-scheduler": "coscheduling"}
_PODS_STAY = "a job's pods end with it, and stay until it is deleted, as by ttlSecondsAfterFinished"


def recovery(roles: Collection[Replicas], limit: int | None) -> Json:
    """All roles restart together, so the trainers' policy holds. Theirs come first."""
    trainer, *others = roles
    policy = trainer.restart_policy
    if policy not in ("Never", "OnFailure", "Always", "ExitCode"):
        trainer.fields.refuse("its restartPolicy must be Never, OnFailure, Always or ExitCode")
    for role in others:
        if role.restart_policy != policy:
            role.fields.note(f"gets the restartPolicy {policy} too, since all pods restart together")
    if policy == "Always":
        trainer.fields.note("no longer restarts after a success, which ends the job")
    if limit is None and policy == "Never":
        limit = 0
    elif limit is None:
        usual = Recovery.model_fields["max_restarts"].default
        trainer.fields.note(f"restarted without limit, and now does {usual} times; recovery.maxRestarts sets that")
    # Kubeflow takes the codes from 128 up, which mean a signal, for worth another try.
    rules = [{"exitCodes": list(range(1, 128)), "action": "Fail"}] if policy == "ExitCode" else None
    return given(recovery=given(maxRestarts=limit, rules=rules))


def scheduling(holder: Fields, roles: Collection[Replicas]) -> Json:
    """Their controllers are told the gang scheduler at their start, so a job shows it only by a queue or by name."""
    has_policy = "schedulingPolicy" in holder
    policy = holder.section("schedulingPolicy")
    named = {role.pod["schedulerName"] for role in roles if role.pod.get("schedulerName")}
    gang = _GANGS.get(*named) if len(named) == 1 else None
    if not named and "queue" in policy:
        gang = "volcano"
    if gang:
        for role in roles:
            role.pod.pop("schedulerName", None)
    elif has_policy:
        policy.note("does not tell which gang scheduler to use; set scheduling.gang if the job needs one")
    queue = policy.take("queue", str) if gang == "volcano" else None
    policy.leave_out("queue", "it is Volcano's, and the pods name another scheduler")
    total = sum(role.count for role in roles)
    policy.leave_out("minAvailable", "the group has all pods, or trainer.minReplicas trainers", unless=[total])
    policy.leave_out("minResources", "paddlecrew adds up what the pods request")
    priority = policy.take("priorityClass", str)
    return given(scheduling=given(gang=gang, queue=queue, priorityClassName=priority))


def leave_out_cleaning(holder: Fields) -> None:
    holder.leave_out("cleanPodPolicy", _PODS_STAY, unless=["None", "Running", "Never"])
