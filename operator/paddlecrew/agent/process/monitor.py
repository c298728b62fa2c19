"""All that the agent learns of a running rank without being told: from its probes, its lines and its processes."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from paddlecrew.agent.checkpoints.rank_saves import RankSaves
from paddlecrew.agent.logs.output import say
from paddlecrew.agent.metrics.progress import ProgressFile
from paddlecrew.agent.metrics.progress_detection import ProgressDetector
from paddlecrew.agent.metrics.work_clock import WorkClock
from paddlecrew.protocol.messages import MAX_WARNINGS, Diagnosis, Resumed

from .activity import Activity
from .exit_tracker import ExitTracker
from .pauses import Pauses
from .probe_reader import ProbeReader
from .procfs import Process

_NOT_FINITE = "printed a loss that is not finite; lower the learning rate, or clip the gradients"
_UNFIT_GPU = re.compile(r"gpu_resources\.cc:\d+\] The GPU (architecture|compute capability) in your current machine is")
# For a process whose main thread has failed, to join its threads and run its exit handlers.
_LINGER_SECONDS = 10


class RankMonitor:
    def __init__(
        self, folder: Path, saves: RankSaves, progress: ProgressFile, infers: bool, pod_disks: set[int]
    ) -> None:
        """What is saved on one of `pod_disks` goes with the pod."""
        self.probes, self.exits = ProbeReader(folder, saves.job), ExitTracker(folder)
        self._saves, self._progress, self._pod_disks = saves, progress, pod_disks
        self._detector = ProgressDetector(self.probes) if infers else None
        self.activity, self.pauses, self.clock = Activity(), Pauses(), WorkClock()
        self._events: list[dict[str, Any]] = []
        self._work_counters: tuple[object, object] = ([], [])
        self._worked_at = self._busy_at = 0.0
        self._warned_of_gpu = self._gpu_checked = False
        # Paddle has warned that it has no code for the GPU, and no probe has found otherwise.
        self.gpu_in_doubt = False
        self.resumed: Resumed | None = None
        # Why the rank must not go on.
        self.refusal: Diagnosis | None = None
        self.warnings: dict[str, Diagnosis] = {}

    @property
    def active_at(self) -> float:
        return max(self._worked_at, self._progress.active_at, self.activity.moved_data_at)

    @property
    def busy_at(self) -> float:
        return max(self._busy_at, self.activity.computed_at)

    def see_line(self, line: str) -> None:
        self._warned_of_gpu = self._warned_of_gpu or bool(_UNFIT_GPU.search(line))
        if self._detector:
            self._detector.see_line(line)

    def poll(self, command: int, final: bool, now: float) -> None:
        dead = self.exits.find_exited(now)
        # A probe's check comes before the warning, so its event is among those that are read after it.
        warned = self._warned_of_gpu
        self._read_events()
        self.gpu_in_doubt = warned and not self._gpu_checked
        before, self._work_counters = self._work_counters, self.probes.work_counters()
        self._worked_at = now if before[0] != self._work_counters[0] else self._worked_at
        self._busy_at = now if before[1] != self._work_counters[1] else self._busy_at
        events, self._events = self._events, []
        self._progress.poll(now, final, self._detector.readings(events) if self._detector else [])
        self.clock.see_progress(self.probes.count(), self._progress.latest, now)
        if self._progress.seconds_saved:
            self.clock.see_save(now - self._progress.seconds_saved, now)
        if self._progress.reported_at == now:
            # The writer of those lines may have announced itself just after the events were read.
            self._read_events()
            self.exits.progress_was_reported(command)
        self.exits.collect_exits(dead, command, final, now)
        if self._progress.inferred_loss_not_finite:
            self.warn("LossNotFinite", _NOT_FINITE)

    def _read_events(self) -> None:
        for event in self.probes.new_events():
            self._events.append(event)
            # A rank can write there too.
            with suppress(LookupError, TypeError, ValueError):
                self.exits.take(event)
                self._take(event)

    def _take(self, event: dict[str, Any]) -> None:
        if event["kind"] == "warning":
            self.warn(str(event["reason"])[:64], str(event["message"])[:1000])
        elif event["kind"] == "refusal":
            self.refusal = self.refusal or Diagnosis(
                str(event["reason"])[:64], str(event["message"])[:1000], retry=False
            )
        elif event["kind"] == "gpu_checked":
            self._gpu_checked = True
        elif event["kind"] == "stacks":
            self.pauses.take(event)
        elif event["kind"] == "counters":
            self._saves.is_probed()
        elif event["kind"] == "resumed":
            changes = bool(event["code_changed"]), bool(event["arguments_changed"])
            self.resumed = Resumed(str(event["checkpoint"])[:1000], int(event["step"]), *changes)
        elif event["kind"] == "first_step":
            self.clock.see_step(float(event["at"]))
        elif event["kind"] == "save_time":
            self.clock.see_save(float(event["began"]), float(event["ended"]))
        elif event["kind"] == "saved":
            goes_with_pod = bool(event["step"]) and event["device"] in self._pod_disks
            self._saves.saved(event["path"], goes_with_pod)
            if goes_with_pod:
                where = os.path.dirname(event["path"])
                self.warn("SavesOutsideVolume", f"saves in {where}, which goes with its pod; save under OUTPUT_DIR")

    def warn(self, reason: str, message: str) -> None:
        """The first of each reason stands. The message continues a sentence that begins with the rank."""
        if reason not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings[reason] = Diagnosis(reason, message.encode(errors="replace").decode())
            say(f"warning: {self._saves.job.rank} {message}")

    def watch_processes(
        self, processes: Callable[[], list[Process]], command: int, output_at: float, now: float
    ) -> None:
        living = self.exits.living
        trainers = [pid for pid, program in living.items() if program.trains]
        self.activity.poll(processes, command, self.probes.pids, trainers, max(output_at, self.active_at), now)
        latest = self._progress.latest
        self.pauses.measure((latest and latest.step) or 0, max(output_at, self.active_at))
        self.pauses.examine(trainers, now)
        self.probes.ask_for_stacks(self.pauses.asked_at)
        for program in living.values():
            # A thread that still trains or saves gets to finish.
            if (
                program.lingers_with
                and not program.killed
                and now - max(program.seen_failing, self._worked_at, self.activity.moved_data_at) > _LINGER_SECONDS
            ):
                say(f"ending {program.name}, whose main thread has failed while other threads live on")
                self.exits.kill(program, program.lingers_with)
