"""Reads the events and counters that a rank's probes write: the agent's side of probe/channel.py."""

from __future__ import annotations

import json
import mmap
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from paddlecrew.agent.probe import channel

# Scalars may come with each step for weeks, and the pod's disk is small.
_LONGEST_EVENTS = 2**22


@dataclass(frozen=True)
class StepCount:
    """Of a rank's training, which a launcher spreads over several processes."""

    step: int
    # On the agent's clock.
    stepped_at: float
    samples: int
    # 0 if it is not known.
    batches_in_a_pass: int


class ProbeReader:
    def __init__(self, folder: Path, job: channel.JobInfo) -> None:
        folder.mkdir(exist_ok=True)
        (folder / channel.JOB_FILE).write_text(json.dumps(asdict(job)), encoding="ascii")
        self._folder = folder
        self._files = [self._new_events_file()]
        # By pid. It is replaced and never changed, since the output's thread reads it too.
        self._counters: dict[int, memoryview] = {}
        self._last: StepCount | None = None
        self._samples_of_exited = 0

    def _new_events_file(self) -> BinaryIO:
        path = self._folder / channel.EVENTS_FILE
        path.with_suffix(".new").touch()
        os.replace(path.with_suffix(".new"), path)
        return open(path, "rb")

    def new_events(self) -> list[dict[str, Any]]:
        events = [event for file in self._files for event in _whole_lines(file)]
        # A file that has been replaced is read once more, for a writer that had it open.
        for file in self._files[:-1]:
            file.close()
        del self._files[:-1]
        if self._files[0].tell() > _LONGEST_EVENTS:
            with suppress(OSError):
                self._files.append(self._new_events_file())
        for event in events:
            if event.get("kind") == "counters":
                self._map(event.get("pid"))
        self._forget_exited()
        return events

    def _map(self, pid: Any) -> None:
        with suppress(OSError, ValueError), open(channel.counters_file(str(self._folder), pid), "r+b") as file:
            counters = memoryview(mmap.mmap(file.fileno(), channel.COUNTERS_BYTES)).cast("q")
            self._counters = {**self._counters, int(pid): counters}

    def _forget_exited(self) -> None:
        dead = {pid: counters for pid, counters in self._counters.items() if not os.path.exists(f"/proc/{pid}")}
        if not dead:
            return
        self._last = self.count()
        self._samples_of_exited += sum(counters[channel.SAMPLES] for counters in dead.values())
        self._counters = {pid: counters for pid, counters in self._counters.items() if pid not in dead}
        for pid in dead:
            with suppress(OSError):
                os.unlink(channel.counters_file(str(self._folder), pid))

    def count(self) -> StepCount | None:
        """Of the slowest process that trains, or else the last that did."""
        training = [counters for counters in self._counters.values() if counters[channel.STEPPED_AT]]
        if not training:
            return self._last
        slowest = min(training, key=lambda counters: counters[channel.STEP])
        samples = self._samples_of_exited + sum(counters[channel.SAMPLES] for counters in training)
        return StepCount(
            slowest[channel.STEP], slowest[channel.STEPPED_AT] / 1e9, samples, slowest[channel.BATCHES_IN_A_PASS]
        )

    @property
    def pids(self) -> list[int]:
        """The living processes that have loaded a framework."""
        return list(self._counters)

    def counters(self) -> dict[int, memoryview]:
        return self._counters

    def work_counters(self) -> tuple[object, object]:
        """The first changes when one of them steps, draws a batch or runs a model, and the second when one computes."""
        every = self._counters.values()
        works = [(each[channel.STEPPED_AT], each[channel.SIGNS_OF_WORK]) for each in every]
        return works, [each[channel.BUSY] for each in every]

    @property
    def can_save(self) -> bool:
        return any(counters[channel.CAN_SAVE] for counters in self._counters.values())

    def announce_stop(self, save: bool) -> None:
        for counters in self._counters.values():
            counters[channel.STOP] = channel.SAVE_FIRST if save else channel.AT_ONCE

    def ask_for_stacks(self, asked_at: int) -> None:
        for counters in self._counters.values():
            counters[channel.ASKED_AT] = asked_at

    def close(self) -> None:
        for file in self._files:
            file.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _whole_lines(file: BinaryIO) -> list[dict[str, Any]]:
    data = file.read()
    whole = data.rfind(b"\n") + 1
    file.seek(whole - len(data), os.SEEK_CUR)
    events = []
    for line in data[:whole].splitlines():
        with suppress(ValueError, TypeError, RecursionError):
            events.append(dict(json.loads(line)))
    return events
