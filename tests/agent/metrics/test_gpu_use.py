import time
from collections import deque
from types import SimpleNamespace

import pytest

from paddlecrew.agent.metrics import gpu_use
from paddlecrew.agent.metrics.usage import UsageMeter
from paddlecrew.protocol.messages import GpuUse
from tests.agent.harness import until

NOT_FOUND, NOT_SUPPORTED = 6, 3


@pytest.fixture
def percents(monkeypatch):
    """Of three GPUs, which have 1, 2 and 3 kB in use. None is for one that does not tell."""
    percents = [100, 50, 0]

    def find(number, handle):
        handle._obj.value = number + 1
        return NOT_FOUND * (number >= len(percents))

    def rates(handle, found):
        found[0] = percents[handle.value - 1] or 0
        return NOT_SUPPORTED * (percents[handle.value - 1] is None)

    nvml = SimpleNamespace(
        nvmlDeviceGetHandleByIndex_v2=lambda index, handle: find(index.value, handle),
        nvmlDeviceGetHandleByUUID=lambda name, handle: find(int(name[-1:]), handle),
        nvmlDeviceGetUtilizationRates=rates,
        nvmlDeviceGetMemoryInfo=lambda handle, found: found.__setitem__(2, 1000 * handle.value),
    )
    monkeypatch.setattr(gpu_use, "_nvml", lambda: nvml)
    return percents


@pytest.mark.parametrize(
    ("devices", "visible", "expected"),
    [
        ([0, 1], None, GpuUse(0.75, 3000)),
        ([0], "2, 1", GpuUse(0, 3000)),
        ([1], "GPU-0,GPU-1", GpuUse(0.5, 2000)),
        ([1], "0", None),
        ([5], None, None),
        ([], None, None),
    ],
)
def test_a_rank_is_told_of_its_own_gpus(percents, devices, visible, expected):
    assert gpu_use.Gpus(devices, {"CUDA_VISIBLE_DEVICES": visible} if visible else {}, 0).sample(9) == expected


def test_a_gpu_is_idle_only_since_it_last_worked_or_could_not_be_asked(percents):
    gpus = gpu_use.Gpus([0, 2], {}, 0)
    seen = []
    for now, percents[2] in ((10, 0), (20, 1), (30, 0), (40, None), (45, 0)):
        gpus.sample(now)
        seen.append(gpus.idle_seconds)
    assert seen == [10, 0, 10, 0, 5]


def test_a_rank_that_reports_nothing_is_still_found_to_hold_an_idle_gpu(percents):
    long_ago = time.monotonic() - 601
    busy, idle = (UsageMeter(dict, deque(), gpu_use.Gpus([each], {}, long_ago), has_peers=False) for each in (0, 2))
    until(lambda: busy.usage.gpus and idle.usage.gpus)
    busy.close(), idle.close()
    assert (busy.has_idle_gpu, idle.has_idle_gpu) == (False, True)
