"""How much more memory this process's pod or machine can take."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

# For cgroup v2 and v1: where it is mounted, the limit, the use, and the lines on what the kernel can take back.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", "(?:in)?active_file"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"),
}


def free_bytes() -> int:
    """The least of what the machine has available, and what is left under each limit."""
    found = [_kilobytes("/proc/meminfo", "MemAvailable")]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        root, limit, used, cached = _CGROUPS[controller]
        # A container may see its own group at the root, under whatever name.
        for group in (Path(path), *Path(path).parents):
            folder = Path(root + os.path.normpath(group))
            with suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                cache = re.findall(rf"(?m)^{cached} (\d+)", (folder / "memory.stat").read_text())
                found.append(left + sum(map(int, cache)))
    return min(found)


def bytes_below_peak() -> int:
    """What this process has once used beyond its present size, and so may use again."""
    return _kilobytes("/proc/self/status", "VmHWM") - _kilobytes("/proc/self/status", "VmRSS")


def _kilobytes(path: str, name: str) -> int:
    found = re.search(rf"(?m)^{name}:\s*(\d+)", Path(path).read_text())
    return int(found[1]) * 1024 if found else 0
