"""A pod's status, as the kubelet would word it."""

from dataclasses import dataclass

from tests.cluster.https import Json
from tests.cluster.node.container import Container
from tests.cluster.node.faults import Refusal
from tests.cluster.node.formats import timestamp
from tests.cluster.node.pod_context import PodContext


@dataclass(frozen=True)
class Failure:
    """Why the node itself ended a pod."""

    reason: str
    message: str
    disruption: bool = False


class Status:
    def __init__(self, pod: PodContext, containers: list[Container]) -> None:
        self._pod, self._containers = pod, containers
        self._start_time = timestamp()
        self._transitions: dict[str, tuple[bool, str]] = {}
        self.refusal: Refusal | None = None
        self.failure: Failure | None = None
        self.initialized = not pod.spec.get("initContainers")
        self.finished = False

    def render(self) -> Json:
        status: Json = {"phase": self._phase(), "startTime": self._start_time}
        if self.refusal:
            message = f"Pod was rejected: {self.refusal.message}"
            return status | {"reason": self.refusal.reason, "message": message, "conditions": None}
        host, own = self._pod.node.address, self._pod.address
        status |= {
            "hostIP": host,
            "hostIPs": [{"ip": host}],
            "conditions": self._conditions(status["phase"]),
            "initContainerStatuses": [c.status() for c in self._containers if c.init],
            "containerStatuses": [c.status() for c in sorted(self._containers, key=lambda c: c.name) if not c.init],
        }
        if self._pod.has_network:
            status |= {"podIP": own, "podIPs": [{"ip": own}]}
        if self.finished and self.failure:
            status |= {"reason": self.failure.reason, "message": self.failure.message}
        return status

    def _phase(self) -> str:
        main = [container for container in self._containers if not container.init]
        if self.finished:
            return "Succeeded" if not self.failure and all(container.succeeded for container in main) else "Failed"
        return "Pending" if any("waiting" in c.state and not c.last_state for c in main) else "Running"

    def _conditions(self, phase: str) -> list[Json]:
        unready = " ".join(c.name for c in self._containers if not c.ready and (c.sidecar or not c.init))
        incomplete = " ".join(c.name for c in self._containers if c.init and not (c.succeeded or c.started.is_set()))
        not_initialized = ("ContainersNotInitialized", f"containers with incomplete status: [{incomplete}]")
        not_ready = {"Succeeded": ("PodCompleted", None), "Failed": ("PodFailed", None)}.get(
            phase, ("ContainersNotReady", f"containers with unready status: [{unready}]")
        )
        conditions = [
            self._condition("PodReadyToStartContainers", self._pod.has_network and not self.finished),
            self._condition("Initialized", self.initialized, *(() if self.initialized else not_initialized)),
            *(
                self._condition(kind, not unready, *(not_ready if unready else ()))
                for kind in ("Ready", "ContainersReady")
            ),
            self._condition("PodScheduled", True),
        ]
        if self.finished and self.failure and self.failure.disruption:
            conditions.append(self._condition("DisruptionTarget", True, "TerminationByKubelet", self.failure.message))
        return conditions

    def _condition(self, kind: str, holds: bool, reason: str | None = None, message: str | None = None) -> Json:
        if kind not in self._transitions or self._transitions[kind][0] != holds:
            self._transitions[kind] = holds, timestamp()
        since = self._transitions[kind][1]
        # In a patch, None clears what an earlier status said.
        return {"type": kind, "status": str(holds), "reason": reason, "message": message, "lastTransitionTime": since}
