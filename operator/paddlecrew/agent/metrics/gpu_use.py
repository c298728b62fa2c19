"""How busy a rank's GPUs are, from NVML, which NVIDIA's container runtime puts into each pod that has one."""

from __future__ import annotations

import ctypes
from functools import lru_cache
from typing import Mapping, Sequence

from paddlecrew.protocol.messages import GpuUse


@lru_cache(maxsize=None)
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
        return None if library.nvmlInit_v2() else library
    except (OSError, AttributeError):
        return None


class Gpus:
    def __init__(self, devices: Sequence[int], environment: Mapping[str, str], now: float) -> None:
        # NVML counts all that the container has, whatever CUDA is told to see.
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        names = [str(each) for each in devices] if visible is None else visible.split(",")
        own = names if visible is None else [names[each].strip() for each in devices if each < len(names)]
        self._busy_at = dict.fromkeys(own, now)
        # Of the one that has been idle for longest.
        self.idle_seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._busy_at)

    def sample(self, now: float) -> GpuUse | None:
        readings = {name: reading for name in self._busy_at if (reading := _read(name))}
        self._busy_at.update((name, now) for name in self._busy_at if name not in readings or readings[name][0])
        self.idle_seconds = now - min(self._busy_at.values(), default=now)
        if not readings:
            return None
        percent, memory = (sum(each) for each in zip(*readings.values()))
        return GpuUse(round(percent / len(readings) / 100, 2), memory)


def _read(name: str) -> tuple[int, int] | None:
    """The percent of the time in which it ran a kernel, and the bytes in use. A MIG slice tells neither."""
    nvml, handle = _nvml(), ctypes.c_void_p()
    if not nvml:
        return None
    if name.isdecimal():
        failed = nvml.nvmlDeviceGetHandleByIndex_v2(ctypes.c_uint(int(name)), ctypes.byref(handle))
    else:
        failed = nvml.nvmlDeviceGetHandleByUUID(name.encode(errors="replace"), ctypes.byref(handle))
    # As nvmlUtilization_t {gpu, memory} and nvmlMemory_t {total, free, used}.
    rates, memory = (ctypes.c_uint * 2)(), (ctypes.c_ulonglong * 3)()
    if failed or nvml.nvmlDeviceGetUtilizationRates(handle, rates) or nvml.nvmlDeviceGetMemoryInfo(handle, memory):
        return None
    return rates[0], memory[2]
