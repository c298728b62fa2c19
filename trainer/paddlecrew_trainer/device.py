"""Chooses the device, and refuses in plain words what this Paddle cannot do."""

import os

import paddle

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.placement import Placement


def choose_device(wanted: str, placement: Placement) -> str:
    """Returns a name for `paddle.set_device`."""
    if wanted == "cpu" or placement.serves or (wanted == "auto" and placement.gpu is None):
        return "cpu"
    if not paddle.is_compiled_with_cuda():
        raise TrainerError(
            "CudaNotAvailable",
            f"a GPU was asked for, but this Paddle {paddle.__version__} was built without CUDA; "
            "use the GPU trainer image (paddlepaddle-gpu), or pass --device cpu",
        )
    index, visible = placement.gpu or 0, paddle.device.cuda.device_count()
    if index >= visible:
        raise TrainerError(
            "GpuNotVisible",
            f"GPU {index} is not visible: this process sees {visible} "
            f"(CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', '<unset>')}); "
            "check trainer.gpu, the node's driver and the runtime class, or pass --device cpu",
            # Another node may have a working driver, unless the job has no GPU at all.
            retry=placement.gpu is not None,
        )
    return f"gpu:{index}"
