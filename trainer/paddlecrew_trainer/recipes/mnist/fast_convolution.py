"""Convolutions of small images on a CPU, as one matrix product for the whole batch.

Paddle unfolds and multiplies each image alone, which for a small one is nearly all overhead. The weights and the
function stay the same, so checkpoints and the export know nothing of this.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# Beyond these, Paddle's own way is as quick and needs less memory.
MOST_POSITIONS = 1024
MOST_UNFOLDED = 2**23


@contextlib.contextmanager
def batched_convolutions(model: paddle.nn.Layer) -> Iterator[None]:
    layers = [
        layer for layer in model.sublayers(include_self=True) if _is_plain(layer) and paddle.get_device() == "cpu"
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        # The loop reports a loss that is not finite, and in plainer words.
        with np.errstate(all="ignore"):
            yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _is_plain(layer: paddle.nn.Layer) -> bool:
    if type(layer) is not paddle.nn.Conv2D:
        return False
    return (layer._groups, layer._dilation, layer._padding, layer._data_format) == (1, [1, 1], 0, "NCHW")


def _forward(layer: paddle.nn.Conv2D, images: paddle.Tensor) -> paddle.Tensor:
    filters, _, *kernel = layer.weight.shape
    sizes = zip(images.shape[2:], kernel, layer._stride, strict=True)
    positions = math.prod(max(0, (size - window) // step + 1) for size, window, step in sizes)
    if not layer.training:
        return paddle.nn.Conv2D.forward(layer, images)
    if not 0 < positions <= MOST_POSITIONS or len(images) * positions * layer.weight.size // filters > MOST_UNFOLDED:
        return paddle.nn.Conv2D.forward(layer, images)
    return _Convolution.apply(layer._stride, images, *layer.parameters())


class _Convolution(paddle.autograd.PyLayer):  # type: ignore[misc]
    """In numpy, whose copies and transposes are several times quicker than Paddle's on a CPU."""

    @staticmethod
    def forward(context: Any, stride: list[int], *tensors: paddle.Tensor) -> paddle.Tensor:
        images, weight, *bias = (tensor.numpy() for tensor in tensors)
        # With the batch last, unfolding copies whole rows.
        pixels = np.ascontiguousarray(images.transpose(1, 2, 3, 0))
        view = sliding_window_view(pixels, weight.shape[2:], axis=(1, 2))  # type: ignore[call-overload]
        windows = view[:, :: stride[0], :: stride[1]].transpose(0, 4, 5, 1, 2, 3)
        unfolded = windows.reshape(weight[0].size, -1)
        result = weight.reshape(len(weight), -1) @ unfolded
        if bias:
            result += bias[0][:, np.newaxis]
        context.saved = stride, pixels.shape, windows.shape, unfolded, weight
        context.wanted = [not tensor.stop_gradient for tensor in tensors]
        return _batch_first(result.reshape(len(weight), *windows.shape[3:]))

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        stride, pixel_shape, window_shape, unfolded, weight = context.saved
        by_filter = gradient.numpy().transpose(1, 2, 3, 0).reshape(len(weight), -1)

        def of_images() -> paddle.Tensor:
            windows = (weight.reshape(len(weight), -1).T @ by_filter).reshape(window_shape)
            pixels, (rows, columns) = np.zeros(pixel_shape, weight.dtype), window_shape[3:5]
            for row, column in np.ndindex(weight.shape[2:]):
                pixels[:, row :: stride[0], column :: stride[1]][:, :rows, :columns] += windows[:, row, column]
            return _batch_first(pixels)

        gradients: tuple[Callable[[], paddle.Tensor], ...] = (
            of_images,
            lambda: paddle.to_tensor((by_filter @ unfolded.T).reshape(weight.shape)),
            lambda: paddle.to_tensor(by_filter.sum(axis=1)),
        )
        return tuple(compute() if wanted else None for compute, wanted in zip(gradients, context.wanted, strict=False))


def _batch_first(array: NDArray[np.float32]) -> paddle.Tensor:
    return paddle.to_tensor(np.ascontiguousarray(array.transpose(3, 0, 1, 2)))
