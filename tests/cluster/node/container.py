"""One container of a pod: its runs, restarts, probes and status."""

import asyncio
import contextlib
import hashlib
import signal
import time

from tests.cluster.https import Json
from tests.cluster.node.formats import timestamp
from tests.cluster.node.log import Log
from tests.cluster.node.pod_context import PodContext
from tests.cluster.node.preparation import Preparation
from tests.cluster.node.probes import Prober
from tests.cluster.node.process import Process, StartError
from tests.cluster.node.sandbox import Sandbox
from tests.cluster.node.tasks import spawn

MIN_GRACE_SECONDS = 2
MAX_BACK_OFF_SECONDS = 16
MESSAGE_BYTES = 4096
POD_MESSAGE_BYTES = 12288
RUNC_FAILED = (
    "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: "
    "unable to start container process: error during container init: "
)


class Container:
    def __init__(self, pod: PodContext, spec: Json, init: bool) -> None:
        self._pod, self.name, self.init = pod, str(spec["name"]), init
        self.sidecar = init and spec.get("restartPolicy") == "Always"
        self._field = f"spec.{'initContainers' if init else 'containers'}{{{self.name}}}"
        self._folder = pod.folder / "containers" / self.name
        self._message_file = self._folder / "termination-log"
        first_reason = "PodInitializing" if pod.spec.get("initContainers") else "ContainerCreating"
        self.state: Json = {"waiting": {"reason": first_reason}}
        self.last_state: Json = {}
        self.started = asyncio.Event()
        self.ready = False
        self.log: Log | None = None
        self.previous_log: Log | None = None
        self.process: Process | None = None
        self._runs = 0
        self._run: asyncio.Task[None] | None = None
        self.settled = asyncio.Event()  # Clear only while a sandbox is being built, and cannot take signals.
        self.settled.set()
        self._stopping = False
        self._killed_as: Json = {}

    @property
    def spec(self) -> Json:
        return self._pod.container(self.name)

    @property
    def succeeded(self) -> bool:
        return bool(self.state.get("terminated", {}).get("exitCode") == 0)

    def status(self) -> Json:
        status = {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": "",
            "state": self.state,
            "lastState": self.last_state,
            "ready": self.succeeded if self.init and not self.sidecar else self.ready,
            "started": self.started.is_set(),
            "restartCount": max(self._runs - 1, 0),
        }
        return status | ({"containerID": self._id()} if self._runs else {})

    async def keep_running(self) -> None:
        """Runs the container as often as its restart policy asks. Cancelling this leaves the current run alone."""
        policy = "Always" if self.sidecar else self._pod.spec["restartPolicy"]
        if self.init and not self.sidecar and policy == "Always":
            policy = "OnFailure"
        back_off = 0
        while True:
            sandbox = await Preparation(self._pod, self.name, self._field, self._wait).sandbox(self._message_file)
            await self._pod.node.awake.wait()
            began = time.monotonic()
            self.settled.clear()
            self._run = spawn(self._run_once(sandbox))
            await asyncio.shield(self._run)
            if policy == "Never" or (policy == "OnFailure" and self.succeeded):
                return
            if time.monotonic() - began > 2 * MAX_BACK_OFF_SECONDS:
                back_off = 0
            self._retire_run()
            if back_off:
                which = f"container={self.name} pod={self._pod.label}"
                self._wait("CrashLoopBackOff", f"back-off {back_off}s restarting failed {which}")
                message = f"Back-off restarting failed container {self.name} in pod {self._pod.label}"
                self._pod.events.warn("BackOff", message, self._field)
                await asyncio.sleep(back_off)
            back_off = min(2 * back_off or 1, MAX_BACK_OFF_SECONDS)

    async def stop(self, grace_over: asyncio.Event, why: str = "") -> None:
        """SIGTERM, and SIGKILL when the grace period is over."""
        if not self._run:
            return
        await self.settled.wait()
        if process := self.process:
            self._stopping = True
            self._pod.events.note("Killing", why or f"Stopping container {self.name}", self._field)
            ending = spawn(self._end(process, grace_over))
            self._run.add_done_callback(lambda _: ending.cancel())
        await asyncio.shield(self._run)

    def kill(self, reason: str, code: int) -> None:
        if self.process:
            self._killed_as = {"reason": reason, "exitCode": code}
            self.process.signal(signal.SIGKILL)

    def give_up(self, had_its_turn: bool) -> None:
        """The last word on a container that was still waiting when its pod ended."""
        if "waiting" in self.state and self.last_state:
            self.state = self.last_state
        elif "waiting" in self.state and had_its_turn:
            message = "The container could not be located when the pod was terminated"
            self.state = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137, "message": message}}

    def _id(self) -> str:
        return "process://" + hashlib.sha256(f"{self._pod.uid}/{self.name}/{self._runs}".encode()).hexdigest()

    def _show(self, state: Json) -> None:
        if state != self.state:
            self.state = state
            self._pod.status_changed.set()

    def _wait(self, reason: str, message: str) -> None:
        self._show({"waiting": {"reason": reason, "message": message}})

    def _show_ready(self, ready: bool) -> None:
        if ready != self.ready:
            self.ready = ready
            self._pod.status_changed.set()

    def _retire_run(self) -> None:
        if self.previous_log:
            self.previous_log.path.unlink()
        self.last_state, self.previous_log = self.state, self.log
        self._wait("ContainerCreating", "")

    async def _run_once(self, sandbox: Sandbox) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._message_file.write_bytes(b"")
        self.log = log = Log(self._folder / f"{self._runs}.log")
        self._runs += 1
        self._stopping, self._killed_as = False, {}
        began = timestamp()
        try:
            code = await self._supervise(sandbox, log, began)
            end = {"exitCode": code, "reason": "Error" if code else "Completed", "startedAt": began} | self._killed_as
            end["message"] = self._termination_message(log, failed=code != 0)
        except StartError as error:
            log.path.write_bytes(b"")
            message = f"{RUNC_FAILED}{error}"
            end = {"exitCode": 128, "reason": "StartError", "message": message, "startedAt": "1970-01-01T00:00:00Z"}
            self._pod.events.warn("Failed", f"Error: {message}", self._field)
        finally:
            log.close()
            self.process, self.ready = None, False
            self.started.clear()
            self.settled.set()
        self._show({"terminated": end | {"finishedAt": timestamp(), "containerID": self._id()}})

    async def _supervise(self, sandbox: Sandbox, log: Log, began: str) -> int:
        with contextlib.closing(Process(sandbox, log, self.spec.get("stdin", False))) as process:
            if not await process.started():
                return await process.wait()
            self.process = process
            self.settled.set()
            self._show({"running": {"startedAt": began}})
            probing = spawn(self._probe(self._prober(process)))
            try:
                return await process.wait()
            finally:
                probing.cancel()

    def _termination_message(self, log: Log, failed: bool) -> str:
        message = self._message_file.read_bytes()[-MESSAGE_BYTES:]
        if failed and not message and self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = log.tail(80)[-2048:]
        share: int = POD_MESSAGE_BYTES // len(self._pod.spec.get("initContainers", []) + self._pod.spec["containers"])
        return message[:share].decode(errors="replace")

    def _prober(self, process: Process) -> Prober:
        return Prober(process, self.spec, self._pod.address, self._pod.node.awake)

    async def _end(self, process: Process, grace_over: asyncio.Event) -> None:
        process.signal(signal.SIGTERM)
        await asyncio.sleep(MIN_GRACE_SECONDS)
        await grace_over.wait()
        await self._pod.node.awake.wait()
        process.signal(signal.SIGKILL)

    async def _probe(self, prober: Prober) -> None:
        if "startupProbe" in self.spec and not await self._follow(prober, "startup"):
            return
        self.started.set()
        self._pod.status_changed.set()
        self._show_ready("readinessProbe" not in self.spec)
        kinds = [kind for kind in ("readiness", "liveness") if f"{kind}Probe" in self.spec]
        await asyncio.gather(*(self._follow(prober, kind) for kind in kinds))

    async def _follow(self, prober: Prober, kind: str) -> bool:
        """Ends when a startup probe passes, or a startup or liveness probe fails."""
        probe = self.spec[f"{kind}Probe"]
        async for verdict, problem in prober.verdicts(probe, eager=kind != "liveness"):
            if problem is not None:
                self._pod.events.warn("Unhealthy", f"{kind.title()} probe failed: {problem}", self._field)
            if verdict is None:
                continue
            if kind == "readiness":
                self._show_ready(verdict)
            elif not verdict:
                self._stop_unhealthy(f"Container {self.name} failed {kind} probe, will be restarted", probe)
                break
            elif kind == "startup":
                return True
        return False

    def _stop_unhealthy(self, why: str, probe: Json) -> None:
        if not self._stopping:
            grace = (self._pod.spec | probe)["terminationGracePeriodSeconds"]
            grace_over = asyncio.Event()
            asyncio.get_running_loop().call_later(grace, grace_over.set)
            spawn(self.stop(grace_over, why))
