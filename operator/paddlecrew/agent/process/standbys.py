"""Starts each rank from its standby if it has one, and keeps standbys while there is room. See probe/standby."""

from __future__ import annotations

import marshal
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from runpy import run_path

from paddlecrew.agent.environment.variables import Launch
from paddlecrew.agent.probe.standby import PLAN_VARIABLE, WAITING_VARIABLE

from .background import seconds_in
from .procfs import Process, families, how_started, memory_of
from .spawning import Child, spawn

# A job that ends sooner never pays for a standby.
_DELAY_SECONDS = 10
# For all of a pod's standbys together, while they import.
_CORES = 0.5
# Ranks are found by these, so /proc does not show them for a standby.
_WITHHELD = ("RANK_ID", "PADDLECREW_PROGRESS")
# On some kernels, the next attempt's variables must fit where the standby's own have stood.
_PADDING = " " * 4096


@dataclass
class _Running:
    command: list[str]
    launch: Launch
    process: Process
    # When to start its standby. None once that was tried, so that one that died or had to go stays away.
    due_at: float | None


class Spawner:
    def __init__(self, memory_bytes: int, site: Path) -> None:
        """`site` is the folder into which paddlecrew_state has been unpacked."""
        self._memory = memory_bytes
        # An import would load all of that package, for which the agent has no use.
        self._free_bytes = run_path(str(site / "paddlecrew_state/memory.py"))["free_bytes"]
        self._running: dict[int, _Running] = {}
        self._standbys: dict[int, tuple[Child, socket.socket]] = {}

    def start(self, local: int, command: list[str], launch: Launch) -> Child:
        plan = launch.environment.get(PLAN_VARIABLE)
        child = self._call(local, command, launch)
        if not child:
            self._dismiss(local)
            if plan:
                Path(plan).touch(0o600)
                os.truncate(plan, 0)
            child = spawn(command, launch.directory, launch.environment, subprocess.DEVNULL)
        if plan:
            due_at = time.monotonic() + seconds_in(launch.environment, "PADDLECREW_STANDBY_SECONDS", _DELAY_SECONDS)
            self._running[local] = _Running(command, launch, Process(child.process.pid, 0, 0, 0), due_at)
        return child

    def _call(self, local: int, command: list[str], launch: Launch) -> Child | None:
        if local in self._standbys and command[0] == self._running[local].command[0]:
            child, line = self._standbys[local]
            with suppress(OSError), line:
                line.sendall(marshal.dumps((command, launch.environment)))
                del self._standbys[local]
                return child
        return None

    def maintain_standbys(self) -> None:
        """Call it while the ranks run. They always keep room to grow by as much as they have ever taken."""
        now = time.monotonic()
        due = {local: each for local, each in self._running.items() if each.due_at and each.due_at < now}
        if not (due or self._standbys):
            return
        idle = {child.process.pid for child, _ in self._standbys.values()}
        sizes = {process.pid: memory_of(process) for family in families() for process in family}
        # A sandbox may hide the cgroup, and the pods of a local run have none.
        free = min(self._free_bytes(), self._memory - sum(resident for resident, _ in sizes.values()))
        reserve = sum(peak for pid, (_, peak) in sizes.items() if pid not in idle)
        if free < reserve:
            self.close()
        # A standby is no larger than its rank.
        elif free - reserve > sum(memory_of(each.process)[1] for each in self._running.values()):
            for local, running in due.items():
                with suppress(OSError):
                    self._start_standby(local, running)

    def _start_standby(self, local: int, running: _Running) -> None:
        command, environment = running.command, dict(running.launch.environment)
        plan = environment[PLAN_VARIABLE]
        # A copy of any other process would run the program a second time.
        if not os.path.getsize(plan) or Path(f"{plan}.pid").read_text() != str(running.process.pid):
            return
        running.due_at = None
        words, variables = how_started(running.process)
        script = shutil.which(command[0], path=environment.get("PATH")) if "/" not in command[0] else command[0]
        # A wrapper that has replaced itself with Python has work of its own to do in each attempt.
        if variables != environment or (words != command and words[-len(command) :] != [script, *command[1:]]):
            return
        withheld = {name: environment.pop(name) for name in _WITHHELD}
        environment[WAITING_VARIABLE] = ascii((_CORES / len(self._running), len(command), withheld)) + _PADDING
        line, theirs = socket.socketpair()
        line.setblocking(False)
        with theirs:
            self._standbys[local] = spawn(words, running.launch.directory, environment, theirs.fileno()), line

    def families(self) -> list[list[Process]]:
        """The processes of ranks, which standbys are not."""
        idle = {child.process.pid for child, _ in self._standbys.values()}
        return [family for family in families() if family[0].session not in idle]

    def reaped(self, ended: Process, code: int) -> bool:
        """Whether that was a standby."""
        for local, (child, _) in list(self._standbys.items()):
            if child.process.pid == ended.pid:
                child.process.returncode = code
                self._dismiss(local)
                return True
        return False

    def close(self) -> None:
        for local in list(self._standbys):
            self._dismiss(local)

    def _dismiss(self, local: int) -> None:
        if local in self._standbys:
            child, line = self._standbys.pop(local)
            child.process.kill()
            child.process.wait()
            line.close()
            os.close(child.pipe)
