"""Convolutions of small images on a CPU, as one matrix product for the whole batch.

Paddle unfolds and multiplies each image alone, which for a small one is nearly all overhead. The weights and the
function stay the same, so checkpoints and the export know nothing of this.
"""

import math
from typing import Any

import numpy as np
import paddle
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# Beyond this many numbers, Paddle's own way is as quick and needs less memory.
MOST_UNFOLDED = 2**23


class Conv2D(paddle.nn.Conv2D):  # type: ignore[misc]
    """It has the name of Paddle's layer, since checkpoints name the optimizer's state after the class."""

    def __init__(self, channels: int, filters: int, kernel: int, stride: int) -> None:
        super().__init__(channels, filters, kernel, stride)

    @paddle.jit.not_to_static  # type: ignore[untyped-decorator]
    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        if self.training and paddle.get_device() == "cpu" and self._unfolded_size(images) <= MOST_UNFOLDED:
            return _Convolution.apply(self._stride[0], images, self.weight, self.bias)
        return paddle.nn.Conv2D.forward(self, images)

    def _unfolded_size(self, images: paddle.Tensor) -> int:
        kernel, stride = self._kernel_size[0], self._stride[0]
        positions = math.prod((side - kernel) // stride + 1 for side in images.shape[2:])
        return int(math.prod(images.shape[:2]) * positions * kernel**2)


class _Convolution(paddle.autograd.PyLayer):  # type: ignore[misc]
    """In numpy, whose copies and transposes are several times quicker than Paddle's on a CPU."""

    @staticmethod
    @np.errstate(all="ignore")  # The loop reports a loss that is not finite, and in plainer words.
    def forward(context: Any, stride: int, *tensors: paddle.Tensor) -> paddle.Tensor:
        images, weight, bias = (tensor.numpy() for tensor in tensors)
        # With the batch last, unfolding copies whole rows.
        pixels = np.ascontiguousarray(images.transpose(1, 2, 3, 0))
        view = sliding_window_view(pixels, weight.shape[2:], axis=(1, 2))  # type: ignore[call-overload]
        windows = view[:, ::stride, ::stride].transpose(0, 4, 5, 1, 2, 3)
        unfolded = windows.reshape(weight[0].size, -1)
        result = weight.reshape(len(weight), -1) @ unfolded
        result += bias[:, np.newaxis]
        context.saved = stride, pixels.shape, windows.shape, unfolded, weight
        context.is_first = tensors[0].stop_gradient
        return _batch_first(result.reshape(len(weight), *windows.shape[3:]))

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        stride, pixel_shape, window_shape, unfolded, weight = context.saved
        by_filter = gradient.numpy().transpose(1, 2, 3, 0).reshape(len(weight), -1)
        of_weight = paddle.to_tensor((by_filter @ unfolded.T).reshape(weight.shape))
        of_bias = paddle.to_tensor(by_filter.sum(axis=1))
        if context.is_first:
            return None, of_weight, of_bias
        windows = (weight.reshape(len(weight), -1).T @ by_filter).reshape(window_shape)
        pixels, (rows, columns) = np.zeros(pixel_shape, weight.dtype), window_shape[3:5]
        for row, column in np.ndindex(weight.shape[2:]):
            pixels[:, row::stride, column::stride][:, :rows, :columns] += windows[:, row, column]
        return _batch_first(pixels), of_weight, of_bias


def _batch_first(array: NDArray[np.float32]) -> paddle.Tensor:
    return paddle.to_tensor(np.ascontiguousarray(array.transpose(3, 0, 1, 2)))
