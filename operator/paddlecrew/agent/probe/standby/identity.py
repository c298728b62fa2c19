"""Makes /proc show a command and variables as if this process had started with them."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_libc = ctypes.CDLL(None)
_libc.sbrk.restype = _libc.malloc.restype = ctypes.c_void_p


def copy_variables_to_heap() -> None:
    """Native code keeps what getenv() returns, which must not lie where `show_in_proc` may write."""
    os.environ.update(dict(os.environ))


def show_in_proc(command: list[str], variables: dict[str, str]) -> bool:
    """Says whether it could. It needs no privilege."""
    words = b"".join(os.fsencode(word) + b"\0" for word in command)
    text = words + b"".join(os.fsencode(f"{name}={value}") + b"\0" for name, value in variables.items())
    with open("/proc/self/stat", "rb") as file:
        # Numbered as in proc(5).
        stat = dict(enumerate(map(int, file.read().rpartition(b")")[2].split()[1:]), 4))
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = command
    return _point_at_copy(stat, text, len(words)) or _overwrite(stat, text, len(words))


def _point_at_copy(stat: dict[int, int], text: bytes, split: int) -> bool:
    """Only kernels with CONFIG_CHECKPOINT_RESTORE have this call."""
    start = _libc.malloc(len(text))
    ctypes.memmove(start, text, len(text))
    layout = [*(stat[field] for field in (26, 27, 45, 46, 47)), _libc.sbrk(ctypes.c_long(0)), stat[28]]
    request = struct.pack("12QIi", *layout, start, start + split, start + split, start + len(text), 0, 0, -1)
    option, size = ctypes.c_long(_PR_SET_MM_MAP), ctypes.c_long(len(request))
    return not _libc.prctl(_PR_SET_MM, option, request, size, ctypes.c_long(0))


def _overwrite(stat: dict[int, int], text: bytes, split: int) -> bool:
    """The kernel has fixed where the command ends, and where the variables after it do."""
    start, middle, end = (stat.get(field, 0) for field in (48, 49, 51))
    fits = middle - start == split and len(text) <= end - start
    if fits:
        ctypes.memmove(start, text.ljust(end - start, b"\0"), end - start)
    return fits
