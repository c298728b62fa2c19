"""Which variables and arguments an import reads, from Python or from native code."""

from __future__ import annotations

import ctypes
import mmap
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import c_long
from itertools import islice
from traceback import walk_stack
from typing import Any, Iterator

from .. import once_running

_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_read: list[str] = []
# Among the names that were read, these stand for any argument but the program's name, and for which variables exist.
ARGUMENTS, NAMES = "=arguments", "=names"


def memory_file() -> int:
    """Conda's builds of Python lack os.memfd_create."""
    return int(_libc.memfd_create(b"standby", _MFD_CLOEXEC))


class _Traps:
    """Puts each variable's value on a page of its own. getenv compares only names, so a page in use was read."""

    def __init__(self) -> None:
        text, self._pages, entries = bytearray(), {}, []
        for name, value in os.environb.items():
            text += bytes(-(len(text) + len(name) + 1) % mmap.PAGESIZE + mmap.PAGESIZE)
            entries.append(len(text))
            self._pages[os.fsdecode(name)] = len(text) + len(name) + 1
            text += name + b"=" + value + b"\0"
        with open(memory_file(), "w+b") as file:
            file.write(text)
            file.flush()
            # Native code may keep a pointer to a value, so it is never unmapped. Python's mmap would keep a file open.
            self._size, access = len(text), mmap.PROT_READ | mmap.PROT_WRITE
            self._address = _libc.mmap(None, c_long(self._size), access, mmap.MAP_SHARED, file.fileno(), c_long(0))
        for page in self._pages.values():
            # That makes it a mapping of its own, which a fault on its neighbours does not fill.
            _libc.madvise(c_long(self._address + page), c_long(mmap.PAGESIZE), mmap.MADV_RANDOM)
        for entry in entries:
            _libc.putenv(c_long(self._address + entry))
        self.reset()

    def reset(self) -> None:
        _libc.madvise(c_long(self._address), c_long(self._size), mmap.MADV_DONTNEED)

    def sprung(self) -> list[str]:
        with open("/proc/self/pagemap", "rb", buffering=0) as file:
            size = (self._size // mmap.PAGESIZE + 1) * 8
            pages = memoryview(os.pread(file.fileno(), size, self._address // mmap.PAGESIZE * 8)).cast("Q")
        return [name for name, page in self._pages.items() if pages[page // mmap.PAGESIZE] >> 62]


class _Listed(str):
    """A name from a walk through os.environ. tqdm and others take every pair, and keep those with their own prefix."""

    is_kept: bool | None = None

    def startswith(self, *args: Any) -> bool:
        matches = super().startswith(*args)
        self.is_kept = self.is_kept or matches
        return matches


class Arguments(list):  # type: ignore[type-arg]
    """Stands in for sys.argv."""

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            _read.append(ARGUMENTS)
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        _read.append(ARGUMENTS)
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        _read.append(ARGUMENTS)
        return super().__contains__(word)


def _is_read_again(name: str, caller: Any) -> bool:
    """Whether what keeps that variable can be renewed when the attempt starts."""
    if name == "PADDLECREW_FACTS":
        return "/paddlecrew_probe/" in caller.f_back.f_code.co_filename
    if name in ("PADDLE_CURRENT_ENDPOINT", "PADDLE_TRAINER_ENDPOINTS"):
        # To ask Paddle for the rank, as PaddleNLP does, makes it keep a ParallelEnv, which also holds the ports.
        for frame, _ in islice(walk_stack(caller), 4):
            code = frame.f_code
            if code.co_filename.endswith("/paddle/distributed/parallel.py") and code.co_name == "__init__":
                once_running(frame.f_locals["self"].__init__)
                return True
    return False


@contextmanager
def watch_reads(found: set[str]) -> Iterator[None]:
    traps, environ, popen = _Traps(), type(os.environ), subprocess.Popen
    usual_get, usual_walk, usual_start = environ.__getitem__, environ.__iter__, popen.__init__

    def get(variables: Any, name: Any) -> Any:
        if not _is_read_again(name, sys._getframe(1)):
            _read.append(os.fsdecode(name))
        return usual_get(variables, name)

    def walk(variables: Any) -> Iterator[Any]:
        _read.append(NAMES)
        return (_Listed(name) if isinstance(name, str) else name for name in usual_walk(variables))

    def start(*args: Any, **kwargs: Any) -> None:
        """The kernel copies all variables for a child, such as the `which` that Paddle runs."""
        _read.extend(traps.sprung())
        try:
            usual_start(*args, **kwargs)
        finally:
            traps.reset()

    _read.clear()
    environ.__getitem__, environ.__iter__, popen.__init__ = get, walk, start  # type: ignore[method-assign]
    try:
        yield
    finally:
        environ.__getitem__, environ.__iter__ = usual_get, usual_walk  # type: ignore[method-assign]
        popen.__init__ = usual_start  # type: ignore[method-assign]
        found.update(traps.sprung(), (name for name in _read if getattr(name, "is_kept", None) is not False))
