"""Runs ordinary layers on a CPU with the channels last, where a convolution is one matrix product for many images.

Paddle's batch norm is also several times quicker this way, and the predictions need no transpose. The weights and the
function stay the same, so a GPU, the checkpoints and the export know nothing of this.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from paddle import nn

Floats = NDArray[np.float32]

# Images are unfolded a few at a time, so that the product finds these many numbers still in the cache.
_UNFOLDED = 2**18


def run(layer: nn.Layer, maps: paddle.Tensor) -> paddle.Tensor:
    if isinstance(layer, nn.Sequential):
        for part in layer:
            maps = run(part, maps)
        return maps
    if isinstance(layer, nn.Conv2D):
        return _Convolution.apply(layer._stride[0], maps, *layer.parameters())
    if isinstance(layer, nn.BatchNorm2D):
        state = layer._mean, layer._variance, layer.weight, layer.bias
        return nn.functional.batch_norm(maps, *state, layer.training, layer._momentum, layer._epsilon, "NHWC")
    return layer(maps)


class _Convolution(paddle.autograd.PyLayer):  # type: ignore[misc]
    """With a square kernel over all channels, padded by half its width."""

    @staticmethod
    def forward(context: Any, stride: int, *tensors: paddle.Tensor) -> paddle.Tensor:
        maps, weight, *bias = (tensor.numpy() for tensor in tensors)
        kernel = np.ascontiguousarray(weight.transpose(2, 3, 1, 0))
        windows = _windows(_padded(maps, len(kernel)), len(kernel), stride)
        result = _convolve(windows, kernel)
        if bias:
            result += bias[0]
        context.saved = stride, maps.shape, windows, kernel
        context.is_first, context.has_bias = tensors[0].stop_gradient, bool(bias)
        return _tensor(result)

    @staticmethod
    def backward(context: Any, output_gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        stride, shape, windows, kernel = context.saved
        gradient = output_gradient.numpy()
        of_maps = None if context.is_first else _tensor(_of_maps(gradient, kernel, stride, shape))
        of_kernel = _of_kernel(gradient, windows).reshape(kernel.shape)
        of_bias = [_tensor(_rows(gradient).sum(axis=0))] if context.has_bias else []
        return of_maps, _tensor(of_kernel.transpose(3, 2, 0, 1)), *of_bias


def _tensor(array: Floats) -> paddle.Tensor:
    return paddle.Tensor(value=np.ascontiguousarray(array), place=paddle.CPUPlace(), zero_copy=True)


def _padded(maps: Floats, width: int) -> Floats:
    margin = width // 2
    return np.pad(maps, [(0, 0), (margin, margin), (margin, margin), (0, 0)]) if margin else maps


def _windows(padded: Floats, width: int, stride: int) -> Floats:
    """A view by image, row, column, the kernel's row and column, and channel."""
    view = sliding_window_view(padded, (width, width), axis=(1, 2), writeable=True)  # type: ignore[call-overload]
    return np.moveaxis(view[:, ::stride, ::stride], 3, -1)


def _parts(windows: Floats) -> Iterator[slice]:
    images = max(1, _UNFOLDED // windows[0].size)
    return (slice(start, start + images) for start in range(0, len(windows), images))


def _rows(array: Floats) -> Floats:
    """One for each position in each image."""
    return array.reshape(-1, array[0, 0, 0].size)


def _convolve(windows: Floats, kernel: Floats) -> Floats:
    result = np.empty((*windows.shape[:3], kernel.shape[-1]), np.float32)
    for part in _parts(windows):
        np.matmul(_rows(windows[part]), kernel.reshape(-1, kernel.shape[-1]), out=_rows(result[part]))
    return result


def _of_kernel(gradient: Floats, windows: Floats) -> Floats:
    return np.asarray(sum(_rows(windows[part]).T @ _rows(gradient[part]) for part in _parts(windows)))


def _of_maps(gradient: Floats, kernel: Floats, stride: int, shape: tuple[int, ...]) -> Floats:
    width, margin = len(kernel), len(kernel) // 2
    if stride == 1:
        mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
        return _convolve(_windows(_padded(gradient, width), width, 1), np.ascontiguousarray(mirrored))
    images, rows, columns, channels = shape
    padded = np.zeros((images, rows + 2 * margin, columns + 2 * margin, channels), np.float32)
    windows = _windows(padded, width, stride)
    for part in _parts(windows):
        for row, column in np.ndindex(width, width):
            target = windows[part, :, :, row, column]
            target += (_rows(gradient[part]) @ kernel[row, column].T).reshape(target.shape)
    return padded[:, margin : margin + rows, margin : margin + columns]
