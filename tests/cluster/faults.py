"""The faults that a test can ask of the process node."""

from tests.cluster.https import Endpoint
from tests.cluster.node.settings import Settings

NO_HEALTHY_GPU = (
    "Allocate failed due to no healthy devices present; "
    "cannot allocate unhealthy devices nvidia.com/gpu, which is unexpected"
)
EXPORT_IS_GONE = "mount.nfs: mounting failed, reason given by server: No such file or directory"


class NodeFaults:
    """A part of `Cluster`. A fault on a pod or node that is not there raises StatusError."""

    _settings: Settings
    api: Endpoint
    _node: Endpoint

    def set_image(self, image: str, *, pullable: bool = True, python: bool = True) -> None:
        """Says what an image is like. Called with the name alone, it heals the image."""
        self._ask("set_image", image=image, pullable=pullable, python=python)

    def break_claim(self, namespace: str, name: str = "training-data", problem: str = EXPORT_IS_GONE) -> None:
        """New pods that mount the claim stay in ContainerCreating, with only a FailedMount Event to say why."""
        self._ask("set_claim_problem", namespace=namespace, name=name, problem=problem)

    def heal_claim(self, namespace: str, name: str = "training-data") -> None:
        self._ask("set_claim_problem", namespace=namespace, name=name, problem="")

    def mount_read_only(self, node: str) -> None:
        """New pods on the node start, but cannot write to their claims."""
        self._ask("mount_read_only", node=node)

    def refuse_pods(
        self,
        count: int = 1,
        *,
        node: str | None = None,
        reason: str = "UnexpectedAdmissionError",
        message: str = NO_HEALTHY_GPU,
    ) -> None:
        """The next pods to arrive, on any node or on this one, fail with no container status."""
        self._ask("refuse_pods", count=count, node=node, reason=reason, message=message)

    def delay_status(self, seconds: float) -> None:
        """Sets how far every pod's status lags behind its processes."""
        self._ask("delay_status", seconds=seconds)

    def oom_kill(self, namespace: str, pod: str, container: str | None = None, reason: str = "OOMKilled") -> None:
        """Kills a whole container, by default the first. Some runtimes give the reason as just `Error`."""
        self._ask("oom_kill", namespace=namespace, pod=pod, container=container, reason=reason)

    def evict(self, namespace: str, pod: str, resource: str = "memory") -> None:
        """An eviction under node pressure, which carries the DisruptionTarget condition."""
        self._ask("evict", namespace=namespace, pod=pod, resource=resource)

    def exceed_storage_limit(self, namespace: str, pod: str) -> None:
        """An eviction that is the pod's own fault, and so has no DisruptionTarget."""
        self._ask("exceed_storage_limit", namespace=namespace, pod=pod)

    def cut_off_from_api_server(self, node: str) -> None:
        """Neither it nor its pods reach the API server, but Services still work, to it and from it."""
        self._ask("cut_off_from_api_server", node=node)

    def cut_off_node(self, node: str) -> None:
        """Its processes run on, but nothing passes between it and the API server or any Service."""
        self._ask("cut_off_node", node=node)

    def freeze_node(self, node: str) -> None:
        """Cuts it off and stops its processes, and a spare's knocks get no answer."""
        self._ask("freeze_node", node=node)

    def thaw_node(self, node: str) -> None:
        """Ends a freeze or a cut, and waits until pods can be scheduled there."""
        self._ask("thaw_node", node=node)
        self._wait_for_nodes([node])

    def reboot_node(self, node: str) -> None:
        """Its containers end with code 255 and reason Unknown. It comes back at once, even from a freeze or a cut."""
        self._ask("reboot_node", node=node)
        self._wait_for_nodes([node])

    def clear_faults(self) -> None:
        """Heals every image, claim and node, for the next test on a shared cluster."""
        self._ask("clear_faults")
        self._wait_for_nodes(self._settings.node_names)

    def _ask(self, fault: str, **arguments: object) -> None:
        self._node.request("POST", f"/faults/{fault}", arguments)
