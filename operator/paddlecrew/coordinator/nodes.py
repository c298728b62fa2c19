"""Which nodes new workers stay away from."""

from collections import Counter

from paddlecrew.api.status import JobStatus

DEVICE_FAULTS = ("DeviceError", "GpuNotVisible")
# A bad device would use up the restarts in seconds. But on a cluster of one node, waiting for ever is worse.
_BAR_SECONDS = 600


def shunned_nodes(status: JobStatus) -> frozenset[str]:
    """To be used only if no other has room."""
    return frozenset(failure.node for failure in status.failures if failure.moved and failure.node)


def barred_nodes(status: JobStatus, at: float) -> dict[str, float]:
    """Not to be used at all by a worker that is made at this time, each with the end of its bar."""
    refusals = Counter(failure.node for failure in status.failures if failure.reason == "PodRejected")
    broken = (
        failure
        for failure in status.failures
        if failure.reason in DEVICE_FAULTS or (failure.reason == "PodRejected" and refusals[failure.node] > 1)
    )
    ends = {failure.node: failure.time.timestamp() + _BAR_SECONDS for failure in broken if failure.node}
    return {node: end for node, end in ends.items() if at < end}
