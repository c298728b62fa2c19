"""On a GPU that it has no code for, Paddle only logs a warning, and its operators then give wrong numbers."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from .. import once_running

NO_CODE = "{} has no working code for this {}; use an image with a Paddle that is built for it, or run on other cards"
# Builds before 3.0 do not say what they hold. Each one for CUDA 11 or later has these.
_USUAL_ARCHITECTURES = (70, 80)
_IN_TRIAL, _WRONG = "PADDLECREW_CARD_TRIAL", 86
_TRIAL = f"""import os, sys, paddle
paddle.set_device("gpu:" + sys.argv[1])
try:
    right = (paddle.to_tensor([1.0, 2.0]) + paddle.to_tensor([40.0, 50.0])).numpy().tolist() == [41, 52]
except Exception as error:
    right = "no kernel image" not in str(error) and "Unsupported GPU architecture" not in str(error)
os._exit(0 if right else {_WRONG})
"""


def check_gpus(paddle: Any) -> None:
    def check() -> None:
        with suppress(Exception):
            _check(paddle)

    # The trial takes memory on a GPU.
    once_running(check)


def _check(paddle: Any) -> None:
    """It makes no CUDA context, which would take memory on each GPU."""
    if _IN_TRIAL in os.environ or not paddle.is_compiled_with_cuda():
        return
    cuda = paddle.device.cuda
    if not cuda.device_count():
        # A resource claim was for something else, and Paddle would still choose NCCL.
        os.environ.setdefault("PADDLE_DISTRI_BACKEND", "gloo")
    built = getattr(paddle.version, "cuda_archs", lambda: None)() or _USUAL_ARCHITECTURES
    kinds = {tuple(cuda.get_device_capability(index)): index for index in range(cuda.device_count())}
    for (major, minor), index in kinds.items():
        # Code runs on GPUs of its own major version, from its minor one up. Others may do by compiling PTX.
        if not any(0 <= major * 10 + minor - int(each) <= minor for each in built) and _computes_wrongly(index):
            variant = "blackwell" if major > 9 else "hopper" if major == 9 else "ampere"
            advice = f". Of paddlecrew's images, that is `make images GPU={variant}`" * (major >= 7)
            _refuse(NO_CODE.format(f"Paddle {paddle.__version__}", cuda.get_device_name(index)) + advice)
    _tell_agent("gpu_checked")


def _computes_wrongly(index: int) -> bool:
    import subprocess

    environment = {**os.environ, _IN_TRIAL: "1", "PADDLECREW_PROBE": "0"}
    trial = subprocess.run([sys.executable, "-c", _TRIAL, str(index)], env=environment, capture_output=True)
    return trial.returncode == _WRONG


def _refuse(message: str) -> None:
    """No `except` of the program's, and no `|| true` of its script, gets past this."""
    _tell_agent("refusal", reason="CudaNotAvailable", message=message)
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def _tell_agent(kind: str, **details: object) -> None:
    if "PADDLECREW_FACTS" in os.environ:
        from ..events import emit

        emit(kind, **details)
