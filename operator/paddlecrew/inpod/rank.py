"""One rank: its command, and every process that comes of it."""

from __future__ import annotations

import subprocess
import time
from contextlib import suppress
from typing import Callable

from .course import Course
from .expansion import expand
from .history import History
from .leftovers import Leftovers, idle_seconds, was_cleaned_up
from .listening import Listening
from .output import Output, say
from .processes import Process, has_variable
from .progress import ProgressFile
from .protocol import Diagnosis, RankReport, RankState
from .refusals import refusal
from .seat import Seat
from .spawning import Spawner
from .workplace import Launch, storage_fault

_STACK_BYTES = 8192


class Rank:
    def __init__(self, seat: Seat, launch: Launch, spawner: Spawner, wake: Callable[[], None]) -> None:
        self._seat, self._launch = seat, launch
        self._state: RankState = "running"
        self._main: subprocess.Popen[bytes] | None = None
        self._sessions: set[int] = set()
        self._exit_code: int | None = None
        self._ended_at: float | None = None
        self._diagnosis: Diagnosis | None = None
        self._leftovers: Leftovers | None = None
        self._output: Output | None = None
        self._progress: ProgressFile | None = None
        self._history = History(launch.log_dir, seat.orders.attempt, wake)
        self._active_at = time.monotonic()
        self._stack: str | None = None
        self._log_tail = ""
        self._listening = Listening(seat, launch.environment, self._active_at)
        self._leftover: str | None = None
        if launch.refusal:
            self._refuse(launch.refusal, 1)
            return
        try:
            self._start(spawner, wake)
        except OSError as error:
            self._refuse(storage_fault(error), 1)

    def _start(self, spawner: Spawner, wake: Callable[[], None]) -> None:
        launch, attempt = self._launch, self._seat.orders.attempt
        course = Course(self._seat.settings.passes) if self._seat.name == "trainer-0" else None
        self._progress = ProgressFile(launch.progress_file, self._history, course)
        launch.log_dir.mkdir(parents=True, exist_ok=True)
        (launch.log_dir / "env.log").write_text(
            "".join(f"{name}={launch.ours[name]}\n" for name in sorted(launch.ours))
        )
        log = open(launch.log_dir / "log.txt", "ab", buffering=0)  # noqa: SIM115 (the output thread closes it)
        if log.tell():
            log.write(f"\n--- attempt {attempt} ---\n".encode())
        launch.stack_file.write_bytes(b"")
        command = [expand(word, launch.environment) for word in self._seat.settings.command]
        try:
            child = spawner.start(self._seat.local, command, launch)
        except (OSError, ValueError) as error:
            log.close()
            self._refuse(*refusal(error, command[0], launch.directory))
            return
        self._main, self._output = child.process, Output(self._seat.name, child.pipe, log, wake)
        self._sessions.add(child.process.pid)

    def _refuse(self, diagnosis: Diagnosis, exit_code: int) -> None:
        say(f"{self._seat.name} {diagnosis.message}")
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
        return self._listening.awaited and not self.over

    @property
    def logged(self) -> bool:
        return (not self._output or self._output.ended) and self._history.written

    def owns(self, child: Process) -> bool:
        # An orphan may have left the rank's session, but seldom its environment.
        marker = str(self._launch.progress_file)
        if child.session in self._sessions or has_variable(child, "PADDLECREW_PROGRESS", marker):
            self._sessions.add(child.session)
            return True
        return False

    def reaped(self, child: Process, code: int, now: float) -> None:
        if self._main and child.pid == self._main.pid:
            self._main.returncode = code
            if not self.over:
                self._exit_code, self._ended_at = code, now
        elif code and self.ending and self._exit_code == 0:
            if not was_cleaned_up(code, now - (self._ended_at or now)):
                self._exit_code, self._ended_at, self._leftover = code, now, child.name
        elif code and self._exit_code is None and not self.over:
            # It may be a worker or only a helper. The command still runs, and its exit decides.
            say(f"{child.name}, in the background of {self._seat.name}, ended with exit code {code}")

    def update(self, processes: list[Process], now: float) -> None:
        """`processes` are the rank's own. They are needed only while it is ending."""
        if not self._progress or not self._output or self._state in ("succeeded", "failed"):
            return
        self._progress.poll(now, final=self.ending and not processes)
        if self.over or self.ending:
            self._history.finish()
        if self.over:
            return
        if self._stack is None:
            self._active_at = max(self._output.active_at, self._progress.active_at)
        if overdue := self._listening.poll(now):
            self._ended_at = now
            self._fail(overdue)
        if self._ended_at is None or self.over:
            return
        # Wait for the last lines, but not for ever: a process that is left may hold the pipe.
        logged = self._output.ended or now - self._ended_at > (0.5 if processes else 10)
        if self._exit_code == 0 and processes:
            self._follow_leftovers(processes, self._output.active_at, self._progress.active_at, now)
        elif logged:
            no_server = self._listening.judge_exit(self._exit_code or 0, self._progress.diagnosis)
            if no_server or self._exit_code:
                self._fail(no_server or self._progress.diagnosis)
            else:
                self._state = "succeeded"

    def _follow_leftovers(self, processes: list[Process], output_at: float, progress_at: float, now: float) -> None:
        if self._seat.settings.role == "pserver":
            return
        if not self._leftovers:
            say(f"{self._seat.name} exited 0; waiting for the processes that it left running")
            self._leftover = processes[0].name
            self._leftovers = Leftovers(idle_seconds(self._launch.environment), now)
        self._state = "idle" if self._leftovers.are_idle(processes, output_at, progress_at, now) else "running"

    def _fail(self, diagnosis: Diagnosis | None) -> None:
        self._state, self._diagnosis = "failed", diagnosis
        self._log_tail = self._output.tail if self._output else ""
        say(f"{self._seat.name} failed" + ("" if self._exit_code is None else f" with exit code {self._exit_code}"))

    def stop(self, now: float) -> None:
        """From here on, no exit is the rank's own: one that saves on SIGTERM and exits 0 has not finished."""
        if self.over:
            return
        diagnosis = self._progress.diagnosis if self._progress else None
        if self._exit_code:
            self._fail(diagnosis)
        elif self._exit_code == 0 and not self._leftovers and self._seat.settings.role != "pserver":
            self._state = "succeeded"
        else:
            self._state, self._exit_code, self._ended_at, self._diagnosis = "stopped", None, now, diagnosis
            # It may be the cause of the stop, and only slow to exit.
            if self._output and "Traceback" in self._output.tail:
                self._log_tail = self._output.tail

    @property
    def has_written_stack(self) -> bool:
        return self._launch.stack_file.exists() and self._launch.stack_file.stat().st_size > 0

    def collect_stack(self) -> None:
        if self.over:
            return
        self._stack, self._log_tail = "", self._output.tail if self._output else ""
        with suppress(OSError), open(self._launch.stack_file, errors="replace") as file:
            self._stack = file.read(_STACK_BYTES)
        if self._stack:
            say(f"the stacks of {self._seat.name}:\n{self._stack.rstrip()}")
            with suppress(OSError):
                (self._launch.log_dir / f"stack-{self._seat.orders.attempt}.txt").write_text(self._stack)

    def report(self) -> RankReport:
        return RankReport(
            self._state,
            active_at=self._active_at,
            listened=self._listening.opened,
            ended_at=self._ended_at if self.over else None,
            exit_code=self._exit_code if self.over else None,
            log_tail=self._log_tail,
            diagnosis=self._diagnosis,
            progress=self._progress.latest if self._progress else None,
            stack=self._stack,
            leftover=self._leftover,
        )
