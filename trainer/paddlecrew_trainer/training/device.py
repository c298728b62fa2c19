"""Chooses the device, and refuses in plain words what this Paddle cannot do."""

import os

import paddle

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.settings import Placement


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
    # A pod may have GPUs that the job does not count, as through a resource claim.
    index = placement.place_in_pod if placement.gpu is None else placement.gpu
    visible = paddle.device.cuda.device_count()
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


def check_kernels() -> None:
    """On a card that it has no code for, Paddle 2.6 only logs a warning, and its operators then give wrong numbers."""
    if not paddle.get_device().startswith("gpu"):
        return
    if (paddle.to_tensor([1.0, 2.0]) + paddle.to_tensor([40.0, 50.0])).numpy().tolist() != [41, 52]:
        raise TrainerError(
            "CudaNotAvailable",
            f"this Paddle {paddle.__version__} has no working code for the {paddle.device.cuda.get_device_name()}; "
            "use an image with a Paddle that is built for that card, or run on other cards",
        )
