"""The doctor's own pods, and sessions that run the trials in a pod."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from paddlecrew.client.errors import ForbiddenError, InvalidError, NotFoundError, PaddlecrewError, WaitTimeoutError
from paddlecrew.client.jobs.validation import random_name
from paddlecrew.errors import BrokenStreamError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.exec_stream import ExecStream
from paddlecrew.manifests.labels import JOB_UID
from paddlecrew.names import HELPER_LABEL
from paddlecrew.staging.pod.claim import latest_event
from paddlecrew.staging.pod.helper import failure, is_ready, is_terminating, unschedulable
from paddlecrew.staging.pod.manifest import CONTAINER, RESOURCES, Mount, helper_pod
from paddlecrew.staging.remote.wire import SILENCE_SECONDS
from paddlecrew.staging.transfer.bootstrap import PYTHON

# It ends by itself, in case we are killed. PID 1 ignores a signal that it does not handle.
IDLE = (*PYTHON, "import signal, sys, time; signal.signal(15, lambda *_: sys.exit()); time.sleep(900)")
# A command travels in the URL, whose length a proxy may limit.
LOADER = (*PYTHON, "import json, sys; exec(json.loads(sys.stdin.readline()))")
_NAME = "paddlecrew-doctor"
_POLL_SECONDS = 0.1
# The scheduler and a quota take a moment to see that a pod has gone.
_ROOM_SECONDS = 4
_LEAST = {kind: {"cpu": "100m", "memory": "128Mi"} for kind in ("requests", "limits")}

# Takes the name of a function in in_pod.py, and its arguments.
Trials = Callable[..., Any]


class TrialError(PaddlecrewError):
    """The system refused a call."""


class NoPodError(WaitTimeoutError):
    """There was no room for it, or no time."""


def program() -> bytes:
    """The first line for the loader."""
    return json.dumps(Path(__file__).with_name("in_pod.py").read_text(encoding="utf-8")).encode() + b"\n"


@contextmanager
def trials_in(connection: Connection, pod: Json, container: str = CONTAINER) -> Iterator[Trials]:
    buffer = memoryview(bytearray(4096))

    def call(*request: object) -> Any:
        stream.write([json.dumps(request).encode() + b"\n"])
        line = b""
        while not line.endswith(b"\n"):
            line += buffer[: stream.read_into(buffer)]
        if "error" in (answer := json.loads(line)):
            raise TrialError(answer["error"])
        return answer["result"]

    try:
        with closing(ExecStream(connection, pod["metadata"]["name"], container, LOADER, SILENCE_SECONDS)) as stream:
            stream.write([program()])
            yield call
    except BrokenStreamError as error:
        raise PaddlecrewError(f"lost the test pod: {error}") from None


def pod_for(chart: Json, mount: Mount | None, not_on: str | None = None) -> Json:
    """Like the helper of `paddlecrew data`, and so with the user and the placement of job pods."""
    pod = helper_pod(mount or Mount("", "", False, None), chart, os.environ.get("PADDLECREW_HELPER_IMAGE"), {})
    pod["metadata"]["name"] = random_name(_NAME)
    pod["metadata"]["labels"][HELPER_LABEL] = "doctor"
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    container["command"] = IDLE
    if not mount:
        spec["volumes"], container["volumeMounts"] = [], []
    if not_on:
        term = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [not_on]}]}
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        }
    return pod


def admitted_resources(connection: Connection, chart: Json, pods: int) -> Json:
    """For each of so many pods, the first size that the namespace admits. If it admits none, a job will say why."""
    pod = pod_for(chart, None)
    (container,) = pod["spec"]["containers"]
    for resources in RESOURCES:
        # A quota adds up one pod's containers as it would the pods.
        pod["spec"]["containers"] = [container | {"name": f"c{n}", "resources": resources} for n in range(pods)]
        with suppress(ForbiddenError, InvalidError):
            made = connection.request("POST", path_of("pods", connection.namespace), pod, {"dryRun": "All"})
            return dict(next(each for each in made["spec"]["containers"] if each["name"] == "c0")["resources"])
    return _LEAST


@contextmanager
def running(connection: Connection, pod: Json, timeout: float, sizes: Sequence[Json] = RESOURCES) -> Iterator[Json]:
    metadata = _create(connection, pod, timeout, sizes)["metadata"]
    path = path_of("pods", connection.namespace, metadata["name"])
    try:
        yield _when_ready(connection, path, timeout)
    finally:
        with suppress(NotFoundError, ForbiddenError):
            connection.request("DELETE", path, {"preconditions": {"uid": metadata["uid"]}})


def keeps_failing(trial: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(TrialError):
            if trial():
                return False
        if time.monotonic() > deadline:
            return True
        time.sleep(2 * _POLL_SECONDS)


class _FreeRoom:
    """The last check's pods hold their room, and their part of a quota, for as long as they take to go."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._hoped_at = connection, time.monotonic()
        self._deadline = self._hoped_at + timeout

    def may_come(self) -> bool:
        pods = self._connection.items(path_of("pods", self._connection.namespace), {"labelSelector": JOB_UID})
        if any(is_terminating(pod) and pod["metadata"]["name"].startswith(("doctor", _NAME)) for pod in pods):
            self._hoped_at = time.monotonic()
        return time.monotonic() < min(self._hoped_at + _ROOM_SECONDS, self._deadline)


def _create(connection: Connection, pod: Json, timeout: float, sizes: Sequence[Json]) -> Json:
    room = _FreeRoom(connection, timeout)
    while True:
        refusals = []
        for resources in sizes:
            pod["spec"]["containers"][0]["resources"] = resources
            try:
                return connection.request("POST", path_of("pods", connection.namespace), pod)
            except (ForbiddenError, InvalidError) as error:
                refusals.append(error)
        if not (full := [error for error in refusals if "exceeded quota" in str(error)]):
            raise refusals[0]
        if not room.may_come():
            raise NoPodError(f"a test pod found no room: {str(full[0]).partition(' is forbidden: ')[2]}")
        time.sleep(5 * _POLL_SECONDS)


def _when_ready(connection: Connection, path: str, timeout: float) -> Json:
    began, room = time.monotonic(), _FreeRoom(connection, timeout)
    while not is_ready(pod := connection.request("GET", path)):
        waited, why = time.monotonic() - began, unschedulable(pod)
        if cause := failure(pod):
            raise PaddlecrewError(f"the test pod did not start: {cause}")
        if why and not room.may_come():
            raise NoPodError(f"a test pod found no room: {why}")
        if waited > timeout:
            event = latest_event(connection, pod)
            if event.get("type") == "Warning":
                raise PaddlecrewError(f"the test pod did not start: {event.get('message')}")
            raise NoPodError(f"no test pod started in {timeout:g} s")
        time.sleep(5 * _POLL_SECONDS if why else _POLL_SECONDS)
    return pod
