"""The PodGroup of a gang scheduler."""

from collections import defaultdict
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from paddlecrew.api.job import TrainingJob
from paddlecrew.api.model import Json, SpecError
from paddlecrew.coordinator.types import Group
from paddlecrew.protocol.roles import ROLES, Role

from .gang_schedulers import GANG_SCHEDULERS, group_sizes
from .pods import metadata_of


def pod_group_of(job: TrainingJob, group: Group, templates: dict[Role, Json]) -> Json:
    spec, scheduler = job.spec, GANG_SCHEDULERS[group.gang]
    least = group_sizes(job, group)
    lead = next(role for role in least if ROLES[role].runs_to_completion)
    if ROLES[lead].trains:
        least[lead] = spec.trainer.min_replicas or group.trainers
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for role, count in least.items():
        for name, amount in _requests(templates[role]["spec"]).items():
            totals[name] += count * amount
    fields = {
        "minMember": sum(least.values()),
        "minTaskMember": least,
        "minResources": {name: f"{total.normalize():f}" for name, total in totals.items()},
        "queue": spec.scheduling and spec.scheduling.queue,
        "priorityClassName": templates[lead]["spec"].get("priorityClassName"),
    }
    return {
        "apiVersion": scheduler.api_version,
        "kind": "PodGroup",
        "metadata": metadata_of(job, group.name),
        "spec": {name: fields[name] for name in scheduler.fields if fields[name]},
    }


def _requests(pod: Json) -> dict[str, Decimal]:
    """While it runs: of main and the sidecars. A limit with no request is the request too."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for container in pod["containers"] + [each for each in pod["initContainers"] if each.get("restartPolicy")]:
        for name, amount in (container["resources"]["limits"] | container["resources"]["requests"]).items():
            try:
                totals[name] += parse_quantity(str(amount))
            except ValueError:
                raise SpecError(f"container {container['name']}: {amount!r} is no quantity of {name}") from None
    return totals
