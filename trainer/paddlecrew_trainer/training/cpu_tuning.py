"""Settings of the process that make Paddle faster on a CPU. They must come before its import."""

import ctypes
import os
import platform
from pathlib import Path

# The numbers of glibc's mallopt, each with the variable by which a user may have set it.
_MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 2**30),
    "MALLOC_TOP_PAD_": (-2, 2**26),
    "MALLOC_MMAP_THRESHOLD_": (-3, 2**25),
}


def tune_process() -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    # Every step frees its tensors and makes them anew. Memory that went back to the kernel meanwhile costs a page
    # fault for each 4 KB, which takes longer than most arithmetic on it.
    for variable, setting in _MALLOC.items():
        if variable not in os.environ:
            ctypes.CDLL(None).mallopt(*setting)
    # Paddle's MKL of 2019 uses AVX2 only on Intel's processors unless told to, and is three times slower without.
    with Path("/proc/cpuinfo").open() as stream:
        if {"AuthenticAMD", "avx2", "fma"} <= set(stream.read(4096).split()):
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
