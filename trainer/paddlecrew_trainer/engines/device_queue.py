"""A GPU works through a queue behind the program, so a clock alone does not tell where the time goes."""

import paddle


def has_queue() -> bool:
    return bool(paddle.get_device() != "cpu")


def is_busy() -> bool:
    return has_queue() and not paddle.device.current_stream().query()


def wait_for_device() -> None:
    """Unlike the reading of a number, this does not wait for NCCL's stream too."""
    if has_queue():
        paddle.device.current_stream().synchronize()
