"""Reads a pod as the coordinator's neutral record."""

import re
import sys
from functools import lru_cache

from paddlecrew.api.model import Json
from paddlecrew.coordinator.types import Worker
from paddlecrew.kube.api import parse_time
from paddlecrew.manifests import labels
from paddlecrew.manifests.gang_schedulers import parse_group
from paddlecrew.protocol.roles import ROLES

from .npus import npus_of
from .pending import NO_DEVICES, pending_reason
from .termination import termination_of

# Stands for the name of a resource where devices come through DRA.
CLAIMED = "claimed devices"


def job_key_of(pod: Json) -> str | None:
    """None for a pod that has our labels but is not ours, such as a copy made for debugging."""
    metadata = pod["metadata"]
    marks = metadata.get("labels", {})
    owned = any(owner["uid"] == marks.get(labels.JOB_UID) for owner in metadata.get("ownerReferences", []))
    numbered = all(marks.get(name, "").isdecimal() for name in (labels.INDEX, labels.ATTEMPT))
    if owned and numbered and marks.get(labels.ROLE) in ROLES:
        return f"{metadata['namespace']}/{marks[labels.JOB_UID]}"
    return None


def worker_of(pod: Json) -> Worker:
    metadata, status = pod["metadata"], pod.get("status", {})
    marks, node = metadata["labels"], pod["spec"].get("nodeName")
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    main: Json = next((each for each in status.get("containerStatuses", []) if each["name"] == labels.MAIN), {})
    container: Json = next((each for each in pod["spec"].get("containers", []) if each["name"] == labels.MAIN), {})
    state = main.get("state", {})
    # A container that its runtime has lost, as in a reboot, is shown as waiting to be made again.
    ended = state.get("terminated") or main.get("lastState", {}).get("terminated")
    created_at = _seconds(metadata["creationTimestamp"]) or 0
    ready = {kind: conditions.get(kind, {}).get("status") for kind in ("Ready", "ContainersReady")}
    group = parse_group(metadata.get("annotations", {}).get(labels.GROUP_NOTE, ""))
    answer = "" if node else conditions.get("PodScheduled", {}).get("message", "")
    resources, claimed = container.get("resources", {}), [CLAIMED]
    return Worker(
        name=metadata["name"],
        role=marks[labels.ROLE],
        index=int(marks[labels.INDEX]),
        attempt=int(marks[labels.ATTEMPT]),
        revision=marks.get(labels.REVISION, ""),
        uid=metadata["uid"],
        group=group,
        image=sys.intern(container.get("image", "")),
        priority=pod["spec"].get("priority", 0),
        uses=_shared_set(*resources.get("requests", ()), *claimed * ("claims" in resources)),
        lacks=_shared_set(*re.findall(r"Insufficient ([-\w./]*\w)", answer), *claimed * (NO_DEVICES in answer)),
        created_at=created_at,
        node=node,
        scheduled_at=(_seconds(conditions.get("PodScheduled", {}).get("lastTransitionTime")) or created_at)
        if node
        else None,
        started_at=_seconds(state.get("running", state.get("terminated", {})).get("startedAt")),
        grace_seconds=pod["spec"].get("terminationGracePeriodSeconds", 30),
        waiting=pending_reason(pod, conditions, group),
        termination=termination_of(pod, conditions, ended),
        npus=npus_of(pod, container),
        # When a node falls silent, the node controller turns only the first of these to False.
        unreachable=ready == {"Ready": "False", "ContainersReady": "True"} and not pod["spec"].get("readinessGates"),
        released=status.get("phase") in ("Succeeded", "Failed"),
        deleting="deletionTimestamp" in metadata,
    )


@lru_cache(maxsize=256)
def _shared_set(*names: str) -> frozenset[str]:
    """Thousands of pods have the same few."""
    return frozenset(names)


def _seconds(timestamp: str | None) -> float | None:
    return parse_time(timestamp).timestamp() if timestamp else None
