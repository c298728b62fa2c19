"""The shapes in which DeepSpeech2 comes."""

import math
from typing import NamedTuple


class Convolution(NamedTuple):
    channels: int
    kernel: tuple[int, int]
    """Odd sizes, in time and frequency."""
    stride: tuple[int, int]


class Size(NamedTuple):
    convolutions: tuple[Convolution, ...]
    layers: int
    cells: int

    def steps(self, frames: int) -> int:
        return math.ceil(frames / math.prod(convolution.stride[0] for convolution in self.convolutions))


SIZES = {
    # A step each 30 ms. At 40 ms, quick English has more characters than steps.
    "small": Size((Convolution(16, (5, 5), (3, 2)), Convolution(16, (3, 3), (1, 2))), layers=2, cells=128),
    "paper": Size((Convolution(32, (11, 41), (2, 2)), Convolution(32, (11, 21), (1, 2))), layers=3, cells=1024),
}
