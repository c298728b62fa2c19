"""What an import may not do ahead of its attempt, while the attempt before it still runs."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from contextlib import suppress
from typing import Any

from .. import is_own
from ..paths import is_within

# The audit events that change a file, and which of their arguments name it.
_CHANGES = {
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir", "os.truncate", "os.chmod", "shutil.rmtree"), (0,)),
    **dict.fromkeys(("os.link", "os.symlink"), (1,)),
    "os.rename": (0, 1),
}
_FORBIDDEN = ("socket.connect", "socket.sendto", "os.exec", "os.fork", "os.system", "os.killpg", "builtins.input")
# NVIDIA's are opened even to count the GPUs. Only a context takes memory on one.
_HARMLESS_DEVICES = re.compile(r"/dev/(null|u?random|nvidia)")


class SideEffects:
    def __init__(self) -> None:
        self._job_folders = [os.getcwd(), os.environ["DATA_DIR"], os.environ["OUTPUT_DIR"]]
        self._caches = os.path.join(os.environ.get("TMPDIR") or "/tmp", ""), os.path.expanduser("~/.")
        self._made: set[str] = set()

    def objection_to(self, event: str, args: Any) -> str | None:
        """Takes an audit event, which comes before the deed."""
        if event in _FORBIDDEN or (event == "os.kill" and args[1]) or (event == "socket.bind" and args[1][1]):
            return f"calls {event}"
        if event == "exec" and os.path.isfile(file := getattr(args[0], "co_filename", "")) and is_own(file):
            return f"runs {file}, which is not installed"
        places = (0,) if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) else _CHANGES.get(event, ())
        for path in (os.path.abspath(os.fsdecode(args[at])) for at in places if not isinstance(args[at], int)):
            if not (path == os.devnull or (event == "os.mkdir" and os.path.isdir(path)) or self._may_change(path)):
                return f"changes {path}"
        return None

    def _may_change(self, path: str) -> bool:
        """Packages make their caches, and try out the folder for temporary files."""
        is_jobs = any(is_within(path, folder) for folder in self._job_folders if not is_within(self._caches[0], folder))
        if path.startswith(self._caches) and not is_jobs and not os.path.isfile(path):
            self._made.add(path)
        return path in self._made


def leftover() -> str | None:
    """What an import has left that would act, or hold a device, during the wait."""
    if threading.active_count() > 1:
        return "starts a thread"
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return "starts a process"
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            file = os.readlink(f"/proc/self/fd/{descriptor}")
            holds_output = int(descriptor) > 2 and file == os.readlink("/proc/self/fd/1")
            if holds_output or (file.startswith("/dev/") and not _HARMLESS_DEVICES.match(file)):
                return f"keeps {'its output' if holds_output else file} open"
    return "makes a CUDA context" if _has_cuda_context() else None


def _has_cuda_context() -> bool:
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    # This fails, and leaves the count at 0, if nothing has initialised the driver.
    cuda.cuDeviceGetCount(ctypes.byref(count))
    return any(
        cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)) or active.value
        for device in range(count.value)
    )
