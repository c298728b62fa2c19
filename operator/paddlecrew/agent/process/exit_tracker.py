"""The Python processes of a rank, as their probes tell of them, and whether the end of one fails the rank."""

from __future__ import annotations

import math
import os
import re
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .procfs import Process, is_alive, send

# How a script ends its helpers, and how a pipe ends its writer.
_TIDY = {128 + number for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)}
_ECHO = re.compile(r"gloo|nccl|connection (closed|reset)", re.IGNORECASE)
_MOST_FAILURES = 64


@dataclass
class TrackedProcess:
    """Times are on the agent's clock."""

    pid: int
    name: str
    started: float
    # The last moment at which it is known to have been alive.
    seen: float
    parent: int = 0
    # Of framework, reports and trains. One that is known to train only by progress lines is also `presumed`.
    roles: set[str] = field(default_factory=set)
    # It is a worker of multiprocessing, or any child of a process with a role.
    pooled: bool = False
    managed: bool = False
    # The signal by which a Python process has ended it.
    terminated_by: int | None = None
    # The lines for which it is presumed to train may have been those of a program that has finished since.
    in_doubt: bool = False
    # It came as far as Python's own end, so no signal killed it.
    exited: bool = False
    code: int | None = None
    traceback: str = ""
    # Its main thread has failed, with this code, and others may keep it alive.
    lingers_with: int | None = None
    seen_failing: float = 0
    # We have ended it for that.
    killed: bool = False
    # Its parent had gone, so nothing will run it again.
    orphaned: bool = False

    @property
    def trains(self) -> bool:
        return "trains" in self.roles

    def was_shut_down(self) -> bool:
        """Whether its bad end is only that of a process that was no longer needed."""
        by_signal = self.code is None or self.code > 128
        if self.trains:
            is_pool_closed = self.pooled and self.terminated_by == signal.SIGTERM
            return by_signal and (is_pool_closed or (self.in_doubt and "presumed" in self.roles))
        lost_its_parent = self.orphaned and (self.pooled or (self.managed and by_signal))
        return self.code in _TIDY or bool(self.terminated_by) or lost_its_parent

    def how_it_ended(self) -> str:
        if self.traceback:
            return f"raised {self.traceback.strip().splitlines()[-1][:200]}"
        return "was killed or crashed" if self.code is None else f"ended with exit code {self.code}"


class ExitTracker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.living: dict[int, TrackedProcess] = {}
        # With no name for an orphan that may be another rank's.
        self._reaped: dict[int, tuple[str | None, int]] = {}
        # The codes that stand for those that we have killed, which may be buried before they are reaped.
        self._killed: dict[int, int] = {}
        # The bad ends that no later training has made good, and the first that does not count.
        self._failures: list[TrackedProcess] = []
        self._ignored_failure: TrackedProcess | None = None
        self._last: TrackedProcess | None = None
        # When the latest process started that has trained and ended well.
        self._good_since = -math.inf
        # The scripts that have trained, with the time when one of each last ended, and their parents.
        self._trainers: dict[str, float] = {}
        self._parents: set[int] = set()
        # The work is known to go on in processes without a probe, so any of them may be the one that does it.
        self.orphans_count = False

    @property
    def has_trained(self) -> bool:
        return bool(self._trainers)

    def reaped(self, child: Process, code: int, surely_ours: bool) -> int:
        """Returns the code that stands for its end."""
        self._reaped[child.pid] = child.name if surely_ours else None, code
        return self._killed.pop(child.pid, code)

    def kill(self, program: TrackedProcess, code: int) -> None:
        program.code = self._killed[program.pid] = code
        program.killed = True
        send([Process(program.pid, 0, 0, 0)], signal.SIGKILL)

    def find_exited(self, now: float) -> list[int]:
        """Call it before reading the events, so that none of their last words are still to come."""
        dead = [pid for pid in self.living if not is_alive(pid)]
        for program in self.living.values():
            program.seen = program.seen if program.pid in dead or program.exited or program.traceback else now
        return dead

    def take(self, event: dict[str, Any]) -> None:
        kind, pid = event["kind"], int(event["pid"])
        if kind == "replaced":
            self.living.pop(pid, None)
        if kind == "dismissed" and event["target"] in self.living:
            self._terminated(self.living[event["target"]], int(event["signal"]), self.living.get(pid))
        if kind not in ("process", "failing", "lingering", "ending"):
            return
        at = float(event["at"])
        program = self.living.setdefault(pid, TrackedProcess(pid, str(event["name"])[:64], float(event["started"]), at))
        program.seen = program.seen if program.traceback else at
        program.parent = int(event["parent"])
        parent = self.living.get(program.parent)
        program.pooled |= bool(event["pooled"])
        program.managed |= bool(parent and parent.roles)
        if kind == "process":
            self._give_role(program, str(event["role"]))
        elif kind == "ending":
            program.exited, program.code = True, program.code if event["code"] is None else int(event["code"])
        else:
            program.lingers_with, program.seen_failing = int(event["code"]), at
            if kind == "failing":
                program.code, program.traceback = int(event["code"]), str(event["traceback"])

    def _give_role(self, program: TrackedProcess, role: str) -> None:
        program.roles.add(role)
        if role == "trains":
            program.roles.discard("presumed")
            self._trainers.setdefault(program.name, -math.inf)
            self._parents.add(program.parent)

    def _terminated(self, program: TrackedProcess, number: int, sender: TrackedProcess | None) -> None:
        """A pool is closed by SIGTERM, and its owner then answers for what the workers trained."""
        program.terminated_by = program.terminated_by or number
        if sender and program.trains and program.pooled and number == signal.SIGTERM:
            self._give_role(sender, "trains")

    def progress_was_reported(self, command: int) -> None:
        reporters = [each for each in self.living.values() if "reports" in each.roles]
        self.orphans_count |= not (reporters or self.has_trained or is_alive(command))
        for program in reporters:
            program.in_doubt = False
            if not program.trains:
                self._give_role(program, "trains")
                program.roles.add("presumed")

    def next_stages(self, processes: list[Process]) -> set[int]:
        """Those that may be about to train: the same script again, or the rest of the subshell that ran it."""
        found = {pid for pid, each in self.living.items() if each.name in self._trainers}
        # Parents come before their children.
        for process in processes:
            if process.pid in self._parents or process.parent in found:
                found.add(process.pid)
        return found

    def collect_exits(self, dead: list[int], command: int, final: bool, now: float) -> None:
        """`final` says that the rank had no process left when the events were read."""
        dead = dead + [pid for pid, each in self.living.items() if (final or each.exited) and not is_alive(pid)]
        for pid, (name, code) in self._reaped.items():
            if name and pid not in self.living and pid != command:
                self.living[pid] = TrackedProcess(pid, name, now, now, exited=True)
            if pid in self.living:
                program = self.living[pid]
                program.code = program.code if program.traceback or program.killed else code
                program.orphaned = True
                dead.append(pid)
        self._reaped.clear()
        ended = [self._with_exit_code(self.living.pop(pid)) for pid in dict.fromkeys(dead) if pid in self.living]
        # Peers abort within a moment of the one that began it.
        ended.sort(key=lambda each: (bool(_ECHO.search(each.traceback)), not each.traceback, each.seen))
        finished = [each for each in ended if each.trains and each.code == 0]
        for program in (*ended, *self.living.values()):
            program.in_doubt |= any(each.name != program.name and program.started < each.seen for each in finished)
        for program in ended:
            self._judge(program)
        for program in finished:
            self._trainers[program.name] = program.seen
            self._good_since = max(self._good_since, program.started)
        # A death by a signal may be found only after the end of the process that made it good.
        made_good = [each for each in self._failures if each.seen < self._good_since]
        self._failures = [each for each in self._failures if each.seen >= self._good_since]
        self._ignored_failure = self._ignored_failure or next(iter(made_good), None)

    def _with_exit_code(self, program: TrackedProcess) -> TrackedProcess:
        file = self._folder / f"{program.pid}.exit"
        with suppress(OSError):
            written = file.read_bytes()
            os.unlink(file)
            program.code = written[0] if written and not program.orphaned else program.code
        if program.code is None and program.exited:
            program.code = 0
        return program

    def _judge(self, program: TrackedProcess) -> None:
        if self.orphans_count and program.orphaned and not program.roles and program.code not in _TIDY:
            program.roles.add("trains")
        if (program.code and not program.pooled) or program.roles:
            self._last = program
        if program.code == 0 or program.was_shut_down():
            return
        if not program.roles:
            self._ignored_failure = self._ignored_failure or program
        elif len(self._failures) < _MOST_FAILURES:
            self._failures.append(program)

    def first_failure(self) -> TrackedProcess | None:
        """The first that ended badly while training or, if nothing has trained, with a framework or an error."""
        return next((each for each in self._failures if self._counts(each)), None)

    def _counts(self, failed: TrackedProcess) -> bool:
        # One of several workers, which did not come as far as its first step.
        beside_its_like = failed.started < self._trainers.get(failed.name, -math.inf) and failed.name != "python"
        return failed.trains or not self.has_trained or bool(beside_its_like and failed.code and not failed.pooled)

    def is_being_retried(self, failed: TrackedProcess) -> bool:
        return any(each.roles and each.started > failed.seen for each in self.living.values())

    def ignored_failure(self) -> TrackedProcess | None:
        return next(iter(self._failures), self._ignored_failure)

    def last_traceback(self) -> str:
        """An error that the script went on from is not why it failed."""
        return self._last.traceback if self._last else ""
