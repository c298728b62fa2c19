"""This process's descendants, read from /proc."""

from __future__ import annotations

import ctypes
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Iterable, Iterator

_PR_SET_CHILD_SUBREAPER = 36
_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh", "busybox")
_TICKS = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    session: int
    # With that of the children that it has reaped.
    cpu_seconds: float
    name: str = "a process"


def adopt_orphans() -> None:
    """Makes orphans our children, as they are anyway for PID 1."""
    if os.getpid() != 1:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def all_processes() -> list[Process]:
    return list(filter(None, (_describe(int(name)) for name in os.listdir("/proc") if name.isdigit())))


def families() -> list[list[Process]]:
    """For each child, a list of it and all its descendants."""
    children = defaultdict(list)
    for process in all_processes():
        children[process.parent].append(process)
    found = [[child] for child in children[os.getpid()]]
    for family in found:
        for member in family:
            family += children.pop(member.pid, [])
    return found


def reap() -> Iterator[tuple[Process, int, int]]:
    """Yields each child that has ended, with its exit code as a shell would give it, and its signal or 0."""
    with suppress(ChildProcessError):
        while True:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if not ended:
                return
            process = _describe(ended.si_pid) or Process(ended.si_pid, os.getpid(), 0, 0)
            os.waitpid(ended.si_pid, 0)
            number = 0 if ended.si_code == os.CLD_EXITED else ended.si_status
            yield process, 128 + number if number else ended.si_status, number


def is_alive(pid: int) -> bool:
    return state_of(pid) not in (b"", b"Z", b"X")


def state_of(pid: int) -> bytes:
    """The kernel's letter for its main thread, or nothing if it is gone."""
    return _read(pid, "stat").rpartition(b")")[2][1:2]


def system_call_of(pid: int, thread: int) -> str:
    """Its number, or `running`, or -1 for another wait. Empty where the kernel does not tell."""
    return _read(pid, f"task/{thread}/syscall").decode().partition(" ")[0].strip()


def send(processes: Iterable[Process], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def is_shell(process: Process) -> bool:
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{process.pid}/exe")) in _SHELLS
    return False


def has_variable(process: Process, name: str, value: str) -> bool:
    return os.fsencode(f"{name}={value}") in _read(process.pid, "environ").split(b"\0")


def has_mapped(process: Process, file: str) -> bool:
    return os.fsencode(file) in _read(process.pid, "maps")


def how_started(process: Process) -> tuple[list[str], dict[str, str]]:
    """Its command, and its environment."""
    entries = (os.fsdecode(entry).partition("=") for entry in _read(process.pid, "environ").split(b"\0"))
    words = os.fsdecode(_read(process.pid, "cmdline")).split("\0")
    return words[:-1] or words, {name: value for name, _, value in entries if name}


def handles(process: Process, number: int) -> bool:
    return is_in_mask(process, b"SigCgt:", number)


def is_in_mask(process: Process, mask: bytes, number: int) -> bool:
    return bool(_number(process, "status", mask, 16) >> (number - 1) & 1)


def memory_of(process: Process) -> tuple[int, int]:
    """The bytes that are resident, and the most that ever were."""
    return _number(process, "status", b"VmRSS:", 10) * 1024, _number(process, "status", b"VmHWM:", 10) * 1024


def bytes_read(process: Process) -> int:
    return _number(process, "io", b"rchar:", 10)


def bytes_written(process: Process) -> int:
    return _number(process, "io", b"wchar:", 10)


def main_thread_io(process: Process) -> tuple[int, int]:
    """The bytes that it has read and written."""
    file = f"task/{process.pid}/io"
    return _number(process, file, b"rchar:", 10), _number(process, file, b"wchar:", 10)


def open_files(process: Process, access: int, descriptors: Iterable[str] = ()) -> Iterator[tuple[str, str]]:
    """Each one's name, and a path that opens it. Only the link is read, as the file may be on a volume that hangs."""
    folder = f"/proc/{process.pid}/fd"
    with suppress(OSError):
        for path in (f"{folder}/{each}" for each in descriptors or os.listdir(folder)):
            with suppress(OSError):
                if os.lstat(path).st_mode & access:
                    yield os.readlink(path), path


def _number(process: Process, file: str, label: bytes, base: int) -> int:
    after = _read(process.pid, file).partition(label)[2].split()
    return int(after[0], base) if after else 0


def _describe(pid: int) -> Process | None:
    head, _, rest = _read(pid, "stat").rpartition(b")")
    stat, name = rest.split(), head.partition(b"(")[2].decode(errors="replace")
    return Process(pid, int(stat[1]), int(stat[3]), sum(map(int, stat[11:15])) / _TICKS, name) if stat else None


def _read(pid: int, file: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as opened:
            return opened.read()
    except OSError:  # It has just ended.
        return b""
