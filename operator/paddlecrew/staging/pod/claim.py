"""The claim behind the volume: making it, its state, and who else uses it."""

import re
import time

from paddlecrew.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.names import DEFAULT_CLAIM, HELPER_LABEL

# The widest first.
_MODES = ("ReadWriteMany", "ReadWriteOnce", "ReadOnlyMany", "ReadWriteOncePod")

_OURS = {"app.kubernetes.io/managed-by": "paddlecrew"}


class Claim:
    def __init__(self, connection: Connection, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
            raise InvalidError(f"{name!r} is not a claim's name, which has lower-case letters, digits, - and .")
        self._connection, self.name = connection, name

    def create(self, size: str, storage_class: str | None, access_mode: str) -> bool:
        # Kubernetes would read 100 as bytes, and 100m as a tenth of one.
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)?[MGTP]i?", size):
            raise InvalidError(f"the size must have a unit, such as 100Gi or 2Ti, and not be {size!r}")
        spec = {
            "accessModes": [access_mode],
            "resources": {"requests": {"storage": size}},
            "storageClassName": storage_class,
        }
        metadata = {"name": self.name, "labels": _OURS}
        try:
            self._connection.request("POST", self._path(""), {"metadata": metadata, "spec": spec})
        except ConflictError:
            return False
        return True

    def why_unbound(self, seconds: float) -> str | None:
        """Waits that long for the claim to be bound, or to be waiting only for a pod."""
        deadline = time.monotonic() + seconds
        while (claim := self._connection.request("GET", self._path(self.name)))["status"]["phase"] != "Bound":
            event = latest_event(self._connection, claim)
            if event.get("reason") == "WaitForFirstConsumer":
                break
            if time.monotonic() > deadline:
                return str(event.get("message", "no volume has been made for it"))
            time.sleep(0.2)
        return None

    def trouble(self) -> str:
        """Why it gets no volume. A class that waits for a pod finds that out only then, and tells the pod nothing."""
        claim = self._if_visible()
        event = latest_event(self._connection, claim) if claim and claim["status"]["phase"] != "Bound" else {}
        if event.get("reason") not in ("ProvisioningFailed", "FailedBinding"):
            return ""
        return (
            f"the claim {self.name} has no volume: {event.get('message')}. If that lasts, delete the claim, and run "
            "`paddlecrew data init` with another --storage-class, or with --access-mode ReadWriteOnce"
        )

    def is_ours(self) -> bool:
        """Whether `create` made it."""
        return bool(_OURS.items() <= self._if_visible().get("metadata", {}).get("labels", {}).items())

    def _if_visible(self) -> Json:
        try:
            return self._connection.request("GET", self._path(self.name))
        except (ForbiddenError, NotFoundError):
            return {}

    def access_mode(self) -> str:
        try:
            claim = self._connection.request("GET", self._path(self.name))
        except ForbiddenError:
            return "ReadWriteOnce"  # What works for this mode works for the wider ones.
        except NotFoundError:
            raise self.missing() from None
        if "deletionTimestamp" in claim["metadata"]:
            raise ConflictError(f"the claim {self.name} is being deleted")
        return next(mode for mode in _MODES if mode in claim["spec"]["accessModes"])

    def missing(self) -> NotFoundError:
        self._connection.check_namespace()
        flag = "" if self.name == DEFAULT_CLAIM else f" --claim {self.name}"
        where = f"the namespace {self._connection.namespace} has no claim {self.name}"
        return NotFoundError(f"{where}; `paddlecrew data init{flag}` makes it")

    def users(self, phases: str = "status.phase!=Succeeded,status.phase!=Failed") -> list[Json]:
        """The other pods that have or want the claim, with those that run first."""
        query = {"fieldSelector": phases, "labelSelector": f"!{HELPER_LABEL}"}
        try:
            pods = self._connection.items(path_of("pods", self._connection.namespace), query)
        except ForbiddenError:
            return []
        return sorted(filter(self._uses, pods), key=lambda pod: pod["status"]["phase"] != "Running")

    def _uses(self, pod: Json) -> bool:
        volumes = pod["spec"].get("volumes", [])
        return any(volume.get("persistentVolumeClaim", {}).get("claimName") == self.name for volume in volumes)

    def _path(self, name: str) -> str:
        return path_of("persistentvolumeclaims", self._connection.namespace, name)


def latest_event(connection: Connection, about: Json) -> Json:
    """Empty if there is none, or the user may not look."""
    query = {"fieldSelector": f"involvedObject.uid={about['metadata']['uid']}"}
    try:
        events = connection.items(path_of("events", connection.namespace), query)
    except ForbiddenError:
        return {}
    return max(events, key=lambda event: (event.get("type") == "Warning", event.get("lastTimestamp") or ""), default={})
