"""Finds a rank's processes by what /proc shows, which works whatever the version of the pod's agent."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from paddlecrew.agent.process.procfs import Process, all_processes, how_started, open_files
from paddlecrew.protocol.settings import variable_for

NO_PROCESS = "has no process; it has ended, or has yet to start"


def stack_file(local: int) -> str:
    """Each place in the pod has one."""
    return os.path.join(os.environ[variable_for("scratch")], f"{local}.stack")


def processes_of(local: int) -> list[Process]:
    """With the one that the agent has started first."""
    file, found = stack_file(local), []
    for process in filter(_is_in_this_container, all_processes()):
        # A program that sets its title overwrites the variables.
        if how_started(process)[1].get("PADDLECREW_STACK") == file or has_hook(process, file):
            found.append(process)
    idle, pids = {each.session for each in found if _stands_by(each)}, {each.pid for each in found}
    running = (each for each in found if each.session not in idle)
    return sorted(running, key=lambda each: (each.parent in pids, each.session != each.pid, each.pid))


def has_hook(process: Process, file: str) -> bool:
    """Our sitecustomize keeps that file open, and no program that it starts inherits it."""
    # In most images the way to it leads through /var/run, which is a link.
    return os.path.realpath(file) in _written_by(process)


def _written_by(process: Process) -> list[str]:
    return [name for name, _ in open_files(process, stat.S_IWUSR)]


def _is_in_this_container(process: Process) -> bool:
    """With hostPID, other jobs' ranks show too."""
    with suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt")
    return False


def _stands_by(process: Process) -> bool:
    variables = how_started(process)[1]
    if process.pid != process.session or "RANK_ID" in variables:
        return False
    # Up to 0.3.0 a standby kept its variables for good, and was a rank once the agent had closed its input.
    inputs = {name for name, _ in open_files(process, stat.S_IRUSR, ["0"]) if name.startswith("pipe:")}
    return "PADDLECREW_WAITING" in variables or not inputs.isdisjoint(_written_by(Process(process.parent, 0, 0, 0)))
