"""Mixed precision: products and convolutions in bfloat16, and the weights, the losses and all else in float32.

bfloat16 has the range of float32. So there is no loss scale to keep in checkpoints, or to wait for in each step.
"""

import logging
from collections.abc import Callable
from typing import Any

import paddle

log = logging.getLogger(__name__)

# Ampere.
_FIRST_WITH_BFLOAT16 = 8


def in_precision(model: Callable[..., Any], precision: str) -> Callable[..., Any]:
    """The forward pass for training. A device without bfloat16 keeps float32, so that a job file runs anywhere."""
    if precision == "float32":
        return model
    if not has_bfloat16():
        log.warning("training in float32, since Paddle has no mixed precision in bfloat16 on this device")
        return model

    def forward(*inputs: paddle.Tensor) -> Any:
        with paddle.amp.auto_cast(level="O1", dtype="bfloat16"):
            output = model(*inputs)
        return paddle.utils.map_structure(_widened, output)

    return forward


def has_bfloat16() -> bool:
    return bool(paddle.get_device() != "cpu" and paddle.device.cuda.get_device_capability()[0] >= _FIRST_WITH_BFLOAT16)


def _widened(part: Any) -> Any:
    return part.astype("float32") if isinstance(part, paddle.Tensor) and part.dtype == paddle.bfloat16 else part
