"""Finds or starts the pod through which a claim is reached, and reads its state."""

import contextlib
import time
from collections.abc import Callable

from paddlecrew.errors import (
    BrokenStreamError,
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    PaddlecrewError,
    UnreachableError,
    WaitTimeoutError,
)
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.exec_stream import ExecStream
from paddlecrew.names import DEFAULT_CLAIM
from paddlecrew.staging.remote.wire import SILENCE_SECONDS
from paddlecrew.staging.transfer.bootstrap import session_command

from .claim import Claim, latest_event
from .manifest import (
    ACCESS,
    CONTAINER,
    IN_USE,
    RESOURCES,
    ROOT,
    Mount,
    helper_name,
    helper_pod,
    idle_seconds,
    is_shared,
    published_defaults,
)

_START_SECONDS = 300
_LOOK_SECONDS = 4
_SESSION_SECONDS = 30
_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")


class HelperPod:
    def __init__(self, connection: Connection, claim: Claim, image: str | None, notify: Callable[[str], None]) -> None:
        self._connection, self._claim, self._image, self._notify = connection, claim, image, notify
        self._name = helper_name(claim.name)
        self._pod: Json | None = None
        self._looked_at = float("-inf")
        # A writable mount hands every file to the jobs' group, which a mere look at a shared data set must not do.
        self.writable = claim.name == DEFAULT_CLAIM

    def connect(self, breaks: int) -> ExecStream:
        time.sleep(0.125 * 2**breaks if breaks else 0)
        try:
            self._pod = pod = self._ready_pod()
        except UnreachableError as error:
            if not self._pod:
                raise
            raise BrokenStreamError(str(error)) from None
        idle = min(idle_seconds(pod["metadata"]["annotations"][ACCESS]), _SESSION_SECONDS)
        try:
            command = session_command(ROOT, IN_USE, idle)
            return ExecStream(self._connection, self._name, CONTAINER, command, SILENCE_SECONDS)
        except ForbiddenError as error:
            raise ForbiddenError(f"{error}. The volume is reached with get and create on pods/exec") from None
        except (NotFoundError, InvalidError, UnreachableError) as error:
            # It may have ended just now.
            raise BrokenStreamError(str(error)) from None

    def blocks_other_pods(self) -> bool:
        """Whether another pod cannot start while this one has the claim. It looks at most every few seconds."""
        mode = self._pod["metadata"]["annotations"][ACCESS] if self._pod else ""
        if not self._pod or is_shared(mode) or time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        nodes = {pod["spec"].get("nodeName") for pod in self._claim.users("status.phase=Pending")}
        return bool(nodes if mode == "ReadWriteOncePod" else nodes - {None, self._pod["spec"]["nodeName"]})

    def release(self) -> None:
        if pod := self._find():
            self._delete(pod)

    def _ready_pod(self) -> Json:
        began = looked_at = time.monotonic()
        ours, told = "", ""
        while True:
            pod = self._find()
            if pod and is_ready(pod) and (is_writable(pod) or not self.writable):
                return pod
            if not pod:
                ours, looked_at = self._create(), time.monotonic()
            elif (why := failure(pod)) and pod["metadata"]["uid"] == ours and not is_terminating(pod):
                self._delete(pod)
                image = pod["spec"]["containers"][0]["image"]
                advice = "PADDLECREW_HELPER_IMAGE may name any image that has python3"
                raise PaddlecrewError(f"the helper pod did not start from {image}: {why}. {advice}")
            elif f'"{self._claim.name}" not found' in unschedulable(pod):
                self._delete(pod)
                raise self._claim.missing()
            elif (why or is_ready(pod)) and not is_terminating(pod):
                self._delete(pod)
            if pod and time.monotonic() - looked_at > _LOOK_SECONDS:
                looked_at, delay = time.monotonic(), self._diagnose(pod)
                if looked_at - began > _START_SECONDS:
                    self._delete(pod)
                    raise WaitTimeoutError(f"the helper pod has not started in {_START_SECONDS} s: {delay}")
                if delay != told:
                    self._notify(f"waiting for the pod {self._name}: {(told := delay)}")
            time.sleep(min(0.05 + (time.monotonic() - began) / 20, 1))

    def _diagnose(self, pod: Json) -> str:
        """Clears away a pod that is stuck, and says what it is waiting for."""
        if pod["status"]["phase"] != "Pending" or is_terminating(pod):
            # Its node may be lost, and would then never confirm its end.
            self._delete(pod, force=True)
            return "the last one has yet to go"
        holder = self._holder(pod["metadata"]["annotations"][ACCESS])
        if holder and pod["spec"].get("nodeName") not in (None, holder["spec"]["nodeName"]):
            self._delete(pod)
        cause = self._claim.trouble() or unschedulable(pod)
        return cause or latest_event(self._connection, pod).get("message") or "it is starting"

    def _holder(self, mode: str) -> Json | None:
        users = [] if is_shared(mode) else self._claim.users()
        if users and mode == "ReadWriteOncePod":
            name = users[0]["metadata"]["name"]
            raise ConflictError(f"the claim {self._claim.name} is {mode}, and the pod {name} has it; wait for its end")
        return next((pod for pod in users if pod["spec"].get("nodeName")), None)

    def _create(self) -> str:
        """The new pod's UID, or nothing if another client was quicker."""
        mode = self._claim.access_mode()
        if mode == "ReadOnlyMany" and self.writable and self._claim.name != DEFAULT_CLAIM:
            raise ConflictError(f"the claim {self._claim.name} is {mode}, so nothing can be written to it")
        # A new disk is formatted when it is first mounted, which a node refuses to do for a read-only mount.
        mount = Mount(self._claim.name, mode, self.writable or self._claim.is_ours(), self._holder(mode))
        defaults, refusals = published_defaults(self._connection), []
        for resources in RESOURCES:
            try:
                pod = helper_pod(mount, defaults, self._image, resources)
                return str(self._connection.request("POST", self._path(""), pod)["metadata"]["uid"])
            except ConflictError:
                return ""
            except (ForbiddenError, InvalidError) as error:
                refusals.append(error)
        raise type(refusals[0])(f"cannot start the helper pod: {refusals[0]}")

    def _find(self) -> Json | None:
        with contextlib.suppress(NotFoundError):
            return self._connection.request("GET", self._path(self._name))
        return None

    def _delete(self, pod: Json, force: bool = False) -> None:
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}} | ({"gracePeriodSeconds": 0} if force else {})
        # For a user who may not delete it, the pod ends by itself, and the operator removes it.
        with contextlib.suppress(NotFoundError, ConflictError, ForbiddenError):
            self._connection.request("DELETE", self._path(self._name), options)

    def _path(self, name: str) -> str:
        return path_of("pods", self._connection.namespace, name)


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), {})


def _state(pod: Json, kind: str) -> Json:
    """Of our own container: a webhook may add others, which start late or never end."""
    ours: Json = next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == CONTAINER), {})
    return dict(ours.get("state", {}).get(kind, {}))


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod: Json) -> bool:
    # On a lost node, containers still seem to run, and only the pod's Ready condition is taken back.
    lost = _condition(pod, "ContainersReady").get("status") == "True" and _condition(pod, "Ready")["status"] != "True"
    return bool(_state(pod, "running")) and not is_terminating(pod) and not lost


def is_writable(pod: Json) -> bool:
    return not any(each.get("persistentVolumeClaim", {}).get("readOnly") for each in pod["spec"]["volumes"])


def failure(pod: Json) -> str | None:
    """Why it will never serve."""
    waiting, ended = _state(pod, "waiting"), _state(pod, "terminated")
    if waiting.get("reason") in _HOPELESS:
        return _words(waiting)
    return _words(ended or pod["status"]) if ended or pod["status"]["phase"] in ("Succeeded", "Failed") else None


def unschedulable(pod: Json) -> str:
    return str(_condition(pod, "PodScheduled").get("message", ""))


def _words(state: Json) -> str:
    return ": ".join(filter(None, [state.get("reason"), state.get("message", "").strip()])) or "it has ended"
