"""Makes /proc show a command and variables as if this process had started with them."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_libc = ctypes.CDLL(None, use_errno=True)
_libc.sbrk.restype = _libc.malloc.restype = ctypes.c_void_p


def show_in_proc(command: list[str], variables: dict[str, str]) -> None:
    """It needs no privilege, but a sandbox may lack the call."""
    words = b"".join(os.fsencode(word) + b"\0" for word in command)
    text = words + b"".join(os.fsencode(f"{name}={value}") + b"\0" for name, value in variables.items())
    start = _libc.malloc(len(text))
    ctypes.memmove(start, text, len(text))
    with open("/proc/self/stat", "rb") as file:
        # Numbered as in proc(5).
        stat = dict(enumerate(file.read().rpartition(b")")[2].split(), 3))
    layout = [*(int(stat[field]) for field in (26, 27, 45, 46, 47)), _libc.sbrk(ctypes.c_long(0)), int(stat[28])]
    request = struct.pack("12QIi", *layout, start, start + len(words), start + len(words), start + len(text), 0, 0, -1)
    if _libc.prctl(_PR_SET_MM, ctypes.c_long(_PR_SET_MM_MAP), request, ctypes.c_long(len(request)), ctypes.c_long(0)):
        raise OSError(ctypes.get_errno(), "the kernel does not let a process change what /proc shows of it")
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = command
