"""Which nodes new workers stay away from."""

from collections import Counter

from paddlecrew.api.status import Failure, JobStatus

DEVICE_FAULTS = ("DeviceError", "GpuNotVisible")
# A bad device would use up the restarts in seconds. But on a cluster of one node, waiting for ever is worse.
_EXCLUSION_SECONDS = 600
_MOST_UNFIT = 16


def avoid_nodes(status: JobStatus, nodes: set[str]) -> None:
    others = [node for node in status.gang.unfit_nodes or () if node not in nodes]
    status.gang.unfit_nodes = [*others, *sorted(nodes)][-_MOST_UNFIT:] or None


def avoided_nodes(status: JobStatus) -> set[str]:
    """To be used only if no other has room."""
    return set(status.gang.unfit_nodes or ())


def excluded_nodes(status: JobStatus, at: float) -> dict[str, float]:
    """Not to be used at all by a worker that is made at this time, each with the end of its bar."""
    refusals = Counter(failure.node for failure in status.failures if _is_refusal(failure))
    broken = (
        failure
        for failure in status.failures
        if failure.reason in DEVICE_FAULTS or (_is_refusal(failure) and refusals[failure.node] > 1)
    )
    ends = {failure.node: failure.time.timestamp() + _EXCLUSION_SECONDS for failure in broken if failure.node}
    return {node: end for node, end in ends.items() if at < end}


def _is_refusal(failure: Failure) -> bool:
    """The node is there, but turned the pod away or could not give it what its checks ask for."""
    unfit = failure.moved and failure.disruption and failure.reason not in ("NodeLost", "AgentLost")
    return failure.reason == "PodRejected" or bool(unfit)
