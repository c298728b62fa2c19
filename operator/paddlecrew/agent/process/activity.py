"""Whether a rank that neither steps nor prints is at work, as in a long save, download or scoring."""

from __future__ import annotations

from typing import Callable, Collection

from .procfs import Process, bytes_written, main_thread_io

# Monitors and heartbeats, which go on through a hang, stay far below these.
BULK_BYTES_A_SECOND = 2**16
BUSY_SHARE_OF_A_CORE = 0.05
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 10


class Activity:
    def __init__(self) -> None:
        self._sampled_at = 0.0
        self._totals: dict[int, tuple[float, ...]] = {}
        # When it was last seen to move data, and to do no more than compute.
        self.moved_data_at = self.computed_at = 0.0

    def poll(
        self,
        processes: Callable[[], list[Process]],
        command: int,
        frameworks: Collection[int],
        trainers: Collection[int],
        quiet_since: float,
        now: float,
    ) -> None:
        # Looking costs a walk through /proc, so the longer a rank has been quiet, the less often.
        pause = min(max(_SHORTEST_PAUSE, (now - quiet_since) / 10), _LONGEST_PAUSE)
        if now - max(self._sampled_at, quiet_since) < pause:
            return
        # What was written before the last sign of life may be that very sign.
        before, seconds = self._totals if self._sampled_at >= quiet_since else {}, now - self._sampled_at
        found, main = processes(), {command, *frameworks}
        self._sampled_at, self._totals = now, {}
        for each in found:
            main_io = main_thread_io(each) if each.pid in main else (0, 0)
            self._totals[each.pid] = (each.cpu_seconds, bytes_written(each), *main_io)
        changes = {
            pid: [new - old for new, old in zip(self._totals[pid], before[pid])] for pid in before.keys() & self._totals
        }
        bulk = seconds * BULK_BYTES_A_SECOND
        # If the main thread writes anything, it is not what hangs.
        if any(written > bulk or read > bulk or main_written for _, written, read, main_written in changes.values()):
            self.moved_data_at = now
        # A trainer spins while it hangs, and so may a monitor beside it. Its workers, and what runs after it, do not.
        workers = {each.pid for each in found if each.parent in trainers or not trainers} - main - set(trainers)
        if sum(changes[pid][0] for pid in workers & changes.keys()) > seconds * BUSY_SHARE_OF_A_CORE:
            self.computed_at = now
