"""One rank: its command, and every process that comes of it."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Callable

from paddlecrew.protocol.messages import Diagnosis, RankReport, RankState

from .checkpoints.rank_saves import RankSaves
from .checkpoints.resume import Checkpoints
from .environment.expansion import expand
from .environment.variables import Launch
from .frameworks.gpu_check import GpuCheck
from .frameworks.pserver import PserverReadiness
from .frameworks.rank_info import RankInfo
from .logs.log_file import LogFile
from .logs.output import Output, say
from .metrics.gpu_use import Gpus
from .metrics.history import History
from .metrics.progress import ProgressFile
from .metrics.usage import IDLE_GPU_MINUTES, UsageMeter
from .probe import is_on
from .probe.channel import STACK_CHARACTERS
from .process.background import BackgroundProcesses, grace_seconds
from .process.exit_tracker import TrackedProcess
from .process.monitor import RankMonitor
from .process.pauses import Pauses
from .process.procfs import Process, has_variable
from .process.spawning import diagnose_start_error
from .process.standbys import Spawner
from .storage.health import storage_fault

_TAIL_CHARACTERS = 8192
_IDLE_GPU = (
    f"holds a GPU that has done nothing for {IDLE_GPU_MINUTES} minutes; move the work there, or ask for fewer GPUs"
)


class Rank:
    def __init__(
        self,
        info: RankInfo,
        launch: Launch,
        spawner: Spawner,
        saves: RankSaves,
        checkpoints: Callable[[], Checkpoints],
        wake: Callable[[], None],
    ) -> None:
        self._info, self._launch, self.saves = info, launch, saves
        self._monitor: RankMonitor | None = None
        self._state: RankState = "running"
        self._main: subprocess.Popen[bytes] | None = None
        self._sessions: set[int] = set()
        self._exit_code: int | None = None
        self._ended_at: float | None = None
        self._diagnosis: Diagnosis | None = None
        self._background: BackgroundProcesses | None = None
        self._output: Output | None = None
        self._progress: ProgressFile | None = None
        self._history = History(launch.log_dir, info.orders.attempt, wake)
        self._active_at, self._busy_at, self._results_due_at = time.monotonic(), 0.0, 0.0
        self._grace, self._trained_at = grace_seconds(launch.environment), 0.0
        self._signal: int | None = None
        self._stack: str | None = None
        self._logged_pause = 0
        self._log_tail = ""
        self._readiness = PserverReadiness(info, launch.environment, self._active_at)
        self._leftover: str | None = None
        self._gpu_check: GpuCheck | None = None
        self._meter: UsageMeter | None = None
        if launch.refusal:
            saves.abandon()
            self._refuse(launch.refusal, 1)
            return
        try:
            self._start(spawner, checkpoints, wake)
        except OSError as error:
            self._refuse(storage_fault(error), 1)

    def _start(self, spawner: Spawner, checkpoints: Callable[[], Checkpoints], wake: Callable[[], None]) -> None:
        launch, settings, attempt = self._launch, self._info.settings, self._info.orders.attempt
        is_first = self._info.name == "trainer-0"
        self._progress = ProgressFile(launch.progress_file, self._history, settings.passes, draws=is_first)
        channel = launch.progress_file.with_suffix(".facts")
        trains = settings.traits.trains and not self._info.is_scheduler
        # A local run's own disk outlasts it.
        at_risk = () if settings.watch_stdin or settings.scratch else ("/", channel.parent)
        pod_disks = {os.stat(path).st_dev for path in at_risk}
        pod_disks.discard(os.stat(launch.environment["OUTPUT_DIR"]).st_dev)
        monitor = self._monitor = RankMonitor(
            channel, self.saves, self._progress, trains and is_on(launch.environment), pod_disks
        )
        ours = {"PADDLECREW_FACTS": str(channel), "PADDLECREW_CLAIM": self.saves.job.claim} if trains else {}
        words = settings.command
        monitor.exits.orphans_count = settings.traits.installs
        monitor.resumed = self.saves.prepare(settings, launch.environment, checkpoints()) if trains else None
        if monitor.resumed:
            ours["CHECKPOINT"] = self.saves.job.long(monitor.resumed.checkpoint)
            words = words + settings.resume_args
            say(f"{self._info.name} resumes from {monitor.resumed.checkpoint}")
        elif settings.checkpoint_pattern:
            ours["CHECKPOINT"] = ""
        launch = replace(launch, environment={**launch.environment, **ours}, ours={**launch.ours, **ours})
        launch.log_dir.mkdir(parents=True, exist_ok=True)
        (launch.log_dir / "env.log").write_text(
            "".join(f"{name}={launch.ours[name]}\n" for name in sorted(launch.ours))
        )
        if trains and self._info.devices and settings.framework == "paddle":
            self._gpu_check = GpuCheck(launch.environment)
        log = LogFile(launch.log_dir, attempt, monitor.warn)
        launch.stack_file.write_bytes(b"")
        command = [expand(word, launch.environment) for word in words]
        try:
            child = spawner.start(self._info.local, command, launch)
        except (OSError, ValueError) as error:
            log.close()
            self._refuse(*diagnose_start_error(error, command[0], launch.directory))
            return
        self._main, self._output = child.process, Output(self._info.name, child.pipe, log, wake, monitor.see_line)
        self._sessions.add(child.process.pid)
        has_peers = len(self._info.trainer_endpoints) > 1
        gpus = Gpus(self._info.devices, launch.environment, time.monotonic())
        self._meter = UsageMeter(monitor.probes.counters, self._progress.timed_steps, gpus, has_peers)

    def _refuse(self, diagnosis: Diagnosis, exit_code: int) -> None:
        say(f"{self._info.name} {diagnosis.message}")
        self._state, self._diagnosis, self._exit_code, self._ended_at = "failed", diagnosis, exit_code, time.monotonic()

    @property
    def over(self) -> bool:
        return self._state in ("succeeded", "failed", "stopped")

    @property
    def ending(self) -> bool:
        """Whether its command has exited, so that its fate depends on the processes that are left."""
        return self._exit_code is not None and not self.over

    @property
    def awaits_port(self) -> bool:
        return self._readiness.awaited and not self.over

    @property
    def logged(self) -> bool:
        return (not self._output or self._output.ended) and self._history.written and self.saves.idle

    def owns(self, child: Process) -> bool:
        # An orphan may have left the rank's session, but seldom its environment.
        marker = str(self._launch.progress_file)
        if child.session in self._sessions or has_variable(child, "PADDLECREW_PROGRESS", marker):
            self._sessions.add(child.session)
            return True
        return False

    def trains_in(self, process: Process) -> bool:
        program = self._monitor and self._monitor.exits.living.get(process.pid)
        return bool(program and program.trains)

    def reaped(self, child: Process, code: int, signal: int, surely_ours: bool, now: float) -> None:
        own_code = self._monitor.exits.reaped(child, code, surely_ours) if self._monitor else code
        if self._main and child.pid == self._main.pid:
            self._main.returncode = code
            if not self.over:
                self._exit_code, self._signal, self._ended_at = own_code, signal * (own_code == code), now

    def update(self, own_processes: Callable[[], list[Process]], now: float) -> None:
        monitor, output, main = self._monitor, self._output, self._main
        if not (monitor and output and main) or self._state in ("succeeded", "failed"):
            return
        processes, all_read = own_processes() if self.ending else [], output.ended
        monitor.poll(main.pid, self.ending and not processes, now)
        if self.over or self.ending:
            self._history.finish()
        if self.over:
            return
        self.saves.update(now)
        if self._meter:
            self._meter.see_processes(own_processes, now)
            if self._meter.has_idle_gpu:
                monitor.warn("IdleGpus", _IDLE_GPU)
        if self._gpu_check:
            monitor.refusal = monitor.refusal or self._gpu_check.poll(own_processes, monitor.gpu_in_doubt, now)
        if self._stack is None:
            monitor.watch_processes(own_processes, main.pid, output.active_at, now)
            self._active_at, self._busy_at = max(output.active_at, monitor.active_at), monitor.busy_at
        if overdue := monitor.refusal or self._readiness.poll(now):
            self._ended_at = now
            self._fail(overdue)
        failure = monitor.exits.first_failure()
        if failure and self._ended_at is None and self._has_given_up(monitor, failure, now):
            self._fail(self._own_diagnosis)
        if self._ended_at is None or self.over:
            return
        waits = self._exit_code == 0 and processes and not (failure and failure.trains and failure.orphaned)
        if waits and not self._only_helpers_remain(monitor, processes, now):
            return
        if waits or not processes:
            self.saves.end(succeeded=not (self._exit_code or failure))
        # Wait for the last lines, but not for ever: a process that is left may hold the pipe.
        if not (all_read or now - self._ended_at > (0.5 if processes else 10)) or not self._results_are_ready(now):
            return
        no_server = self._readiness.judge_exit(self._exit_code or 0, self._own_diagnosis)
        if no_server or self.saves.failure or self._exit_code or failure:
            self._fail(no_server or self.saves.failure or self._own_diagnosis)
        else:
            self._succeed(monitor, processes)

    def _has_given_up(self, monitor: RankMonitor, failure: TrackedProcess, now: float) -> bool:
        """Whether a script that lives on after its training has crashed, as in a bare `wait`, starts no other."""
        exits = monitor.exits
        if not failure.trains or exits.is_being_retried(failure) or any(e.trains for e in exits.living.values()):
            self._trained_at = now
        return now - max(self._trained_at, failure.seen, monitor.activity.moved_data_at) > self._grace

    def _results_are_ready(self, now: float) -> bool:
        """Its results should be linked before anyone hears of its end, unless the volume hangs."""
        self._results_due_at = self._results_due_at or now + 10
        return self.saves.idle or (now > self._results_due_at and not self.saves.rescuing)

    @property
    def _own_diagnosis(self) -> Diagnosis | None:
        return self._progress.diagnosis if self._progress else None

    def _only_helpers_remain(self, monitor: RankMonitor, processes: list[Process], now: float) -> bool:
        if self._info.settings.traits.serves:
            return False
        if not self._background:
            say(f"{self._info.name} exited 0; waiting for the processes that it left running")
            self._background = BackgroundProcesses(self._grace, now)
        exits = monitor.exits
        trainer = next((each for each in exits.living.values() if each.trains), None)
        self._leftover = trainer.name if trainer else self._leftover or processes[0].name
        self._background.restart_grace(now if trainer else self._progress.active_at if self._progress else 0)
        awaited = exits.next_stages(processes) if exits.has_trained else {each.pid for each in processes}
        idle = self._background.are_idle(processes, awaited, now) and not trainer
        self._state = self._state if idle else "running"
        return idle

    def _succeed(self, monitor: RankMonitor, helpers: list[Process]) -> None:
        if failed := monitor.exits.ignored_failure():
            monitor.warn("ErrorIgnored", f"went on although {failed.name} {failed.how_it_ended()}")
        if helpers:
            hint = "end it in the script, or raise PADDLECREW_IDLE_SECONDS if it needs longer"
            monitor.warn("HelpersStopped", f"left {helpers[0].name} running, which ends with the job; {hint}")
        self._state = "idle" if helpers else "succeeded"

    def _fail(self, diagnosis: Diagnosis | None) -> None:
        self._state, self._diagnosis, self._leftover = "failed", diagnosis, None
        tail, traceback = self._output.tail if self._output else "", ""
        exits = self._monitor.exits if self._monitor else None
        failure = exits.first_failure() if exits else None
        if failure and not self._exit_code:
            self._exit_code, self._signal, self._ended_at = failure.code, None, failure.seen
            self._leftover, traceback = failure.name, failure.traceback
        elif failure and failure.trains and self._main and failure.pid != self._main.pid:
            # What failed after it is likely to be its consequence.
            traceback = failure.traceback
        elif exits and "Traceback" not in tail:
            # It has gone to a file of the script's own.
            traceback = exits.last_traceback()
        self._log_tail = (tail if tail.endswith(traceback) else f"{tail}\n{traceback}")[-_TAIL_CHARACTERS:]
        say(f"{self._info.name} failed" + ("" if self._exit_code is None else f" with exit code {self._exit_code}"))

    def stop(self, now: float, save: bool) -> None:
        """From here on, no exit is the rank's own: one that saves on SIGTERM and exits 0 has not finished."""
        monitor = self._monitor
        if monitor:
            monitor.probes.announce_stop(save)
        if self.over or not monitor:
            return
        failure = monitor.exits.first_failure()
        if self._exit_code or (failure and not monitor.exits.is_being_retried(failure)):
            self._fail(self._own_diagnosis)
        elif (
            self._exit_code == 0
            and not (self._background or self.saves.rescuing)
            and not self._info.settings.traits.serves
        ):
            self._succeed(monitor, [])
        else:
            self._state, self._exit_code, self._ended_at, self._diagnosis = "stopped", None, now, self._own_diagnosis
            # It may be the cause of the stop, and only slow to exit.
            if self._output and "Traceback" in self._output.tail:
                self._log_tail = self._output.tail

    def abandon(self, why: Diagnosis, now: float) -> None:
        self.saves.abandon()
        if not self.over:
            self._ended_at = now
            self._fail(why)

    @property
    def is_saving(self) -> bool:
        """Whether it has yet to save, as it does when asked."""
        return bool(self._monitor and self._monitor.probes.can_save) and self._state == "stopped"

    def give_up_saving(self) -> None:
        if self._monitor and self.is_saving:
            hint = "raise terminationGracePeriodSeconds in spec.template"
            self._monitor.warn("SaveCutShort", f"was stopped before it could save its latest steps; {hint}")

    def close(self) -> None:
        if self._monitor:
            self._monitor.probes.close()
        if self._meter:
            self._meter.close()

    @property
    def has_written_stack(self) -> bool:
        return self._launch.stack_file.exists() and self._launch.stack_file.stat().st_size > 0

    def collect_stack(self) -> None:
        if self.over:
            return
        self._stack, self._log_tail = "", self._output.tail if self._output else ""
        with suppress(OSError), open(self._launch.stack_file, errors="replace") as file:
            self._stack = file.read(STACK_CHARACTERS)
        self._log_stack(self._stack)

    def look_into_pause(self, wanted: bool, now: float) -> None:
        if not self._monitor or self.over:
            return
        pauses = self._monitor.pauses
        pauses.ask(wanted, now)
        if pauses.stack and self._logged_pause != pauses.asked_at:
            self._logged_pause = pauses.asked_at
            # The volume may be what hangs.
            threading.Thread(target=self._log_stack, args=(pauses.stack,), daemon=True).start()

    def _log_stack(self, stack: str) -> None:
        if stack:
            say(f"the stacks of {self._info.name}:\n{stack.rstrip()}")
            with suppress(OSError):
                (self._launch.log_dir / f"stack-{self._info.orders.attempt}.txt").write_text(stack)

    def report(self) -> RankReport:
        pauses = self._monitor.pauses if self._monitor else Pauses()
        return RankReport(
            self._state,
            active_at=self._active_at,
            listened=self._readiness.opened,
            ended_at=self._ended_at if self.over else None,
            exit_code=self._exit_code if self.over else None,
            log_tail=self._log_tail,
            diagnosis=self._diagnosis,
            progress=self._progress.latest if self._progress else None,
            stack=self._stack if self.over else pauses.stack,
            leftover=self._leftover,
            signal=self._signal if self._state == "failed" else None,
            busy_at=self._busy_at,
            resumed=self._monitor.resumed if self._monitor else None,
            warnings=list(self._monitor.warnings.values()) if self._monitor else [],
            results=self.saves.results,
            longest_pause=pauses.longest,
            standstill=pauses.standstill,
            work=self._monitor.clock.work if self._monitor else None,
            usage=self._meter.usage if self._meter and not self.over else None,
        )
