"""How a pod joins its group, in Kueue and in each gang scheduler."""

import re
from dataclasses import dataclass
from functools import lru_cache

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json
from paddlecrew.api.spec import KUEUE_LABEL
from paddlecrew.coordinator.types import Group
from paddlecrew.protocol.roles import ROLES, Role

from . import labels
from .strategic_merge import merge

KUEUE = "kueue.x-k8s.io"
KUEUE_GATE = f"{KUEUE}/admission"


@dataclass(frozen=True)
class GangScheduler:
    title: str
    # Of its PodGroup.
    api_version: str
    scheduler_name: str
    # Where in its metadata a pod names its group.
    group_key: tuple[str, str]
    # Which of the fields that pod_groups.py works out its PodGroup has.
    fields: tuple[str, ...]
    role_annotation: str | None = None


GANG_SCHEDULERS = {
    "volcano": GangScheduler(
        "Volcano",
        "scheduling.volcano.sh/v1beta1",
        "volcano",
        ("annotations", "scheduling.k8s.io/group-name"),
        ("minMember", "minResources", "minTaskMember", "queue", "priorityClassName"),
        role_annotation="volcano.sh/task-spec",
    ),
    "coscheduling": GangScheduler(
        "Coscheduling",
        "scheduling.x-k8s.io/v1alpha1",
        "scheduler-plugins-scheduler",
        ("labels", "scheduling.x-k8s.io/pod-group"),
        # A group that it turns away for its minResources is not looked at again when room becomes free.
        ("minMember",),
    ),
}


def scheduling_layer(job: TrainingJob) -> Json | None:
    if not (scheduling := job.spec.scheduling):
        return None
    scheduler = GANG_SCHEDULERS.get(scheduling.gang)
    fields = {
        "schedulerName": scheduler and scheduler.scheduler_name,
        "priorityClassName": scheduling.priority_class_name,
    }
    return {"spec": {name: value for name, value in fields.items() if value}}


def group_sizes(job: TrainingJob, group: Group) -> dict[Role, int]:
    pods = job.spec.pods_in(group.phase)
    return {role: group.trainers if ROLES[role].trains else count for role, count in pods.items()}


def join(job: TrainingJob, pod: Json, role: Role, group: Group) -> Json:
    note = f"{group.name} {group.trainers} {group.gang} {group.queue}".strip()
    marks: Json = {"labels": {}, "annotations": {labels.GROUP_NOTE: note}}
    if scheduler := GANG_SCHEDULERS.get(group.gang):
        place, key = scheduler.group_key
        marks[place][key] = group.name
        if scheduler.role_annotation:
            marks["annotations"][scheduler.role_annotation] = role
    if group.queue:
        marks["labels"] |= {KUEUE_LABEL: group.queue, f"{KUEUE}/pod-group-name": group.name}
        marks["annotations"] |= {
            f"{KUEUE}/pod-group-total-count": str(sum(group_sizes(job, group).values())),
            # Then the quota is free once no pod runs, whatever their exit codes, and with or without an operator.
            f"{KUEUE}/retriable-in-group": "false",
            # Kueue's own hash would differ for a replacement that avoids a node.
            f"{KUEUE}/role-hash": role,
        }
    return pod | {"metadata": merge(pod["metadata"], marks, "metadata")}


@lru_cache(maxsize=1024)
def parse_group(note: str) -> Group | None:
    found = re.fullmatch(r"([-a-z0-9]+) ([0-9]{1,4}) (\S+) ?(\S*)", note)
    return found and Group(found[1], int(found[2]), found[3], found[4])
