"""Everything in which the two sizes of the detector differ."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Convolution(NamedTuple):
    filters: int
    stride: int = 1
    kernel: int = 3
    separable: bool = False


class Stage(NamedTuple):
    """Layers that end in a map from which boxes are predicted."""

    layers: tuple[Convolution, ...]
    priors: tuple[tuple[float, float], ...]
    """The boxes at each cell of the map: scale as a fraction of the image, and width over height."""


@dataclass(frozen=True)
class Size:
    side: int
    stages: tuple[Stage, ...]
    zoom: float
    """Training sees windows from this many times smaller than the image to this many times larger."""
    record_side: int
    """Records are no larger, which leaves some detail to zoom into."""
    record_format: str
    """PPM is plain pixels: the quickest to read, and affordable for small images."""
    channels_last: bool = False
    """Whether a CPU runs it through `channels_last.py`, which takes no separable layers."""


def _priors(scale: float, next_scale: float, *ratios: float) -> tuple[tuple[float, float], ...]:
    oblong = [(scale, shape) for ratio in ratios for shape in (ratio, 1 / ratio)]
    return ((scale, 1), (math.sqrt(scale * next_scale), 1), *oblong)


def _mobilenet(*blocks: tuple[int, int]) -> tuple[Convolution, ...]:
    return tuple(Convolution(filters, stride, separable=True) for filters, stride in blocks)


def _extra(filters: int) -> tuple[Convolution, ...]:
    return Convolution(filters // 2, kernel=1), Convolution(filters, 2)


SIZES = {
    "300": Size(
        side=300,
        stages=(
            Stage(
                (Convolution(32, 2), *_mobilenet((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)))
                + _mobilenet((512, 1)) * 5,
                ((0.1, 1), (0.2, 2), (0.2, 0.5)),
            ),
            Stage(_mobilenet((1024, 2), (1024, 1)), _priors(0.35, 0.5, 2, 3)),
            Stage(_extra(512), _priors(0.5, 0.65, 2, 3)),
            Stage(_extra(256), _priors(0.65, 0.8, 2, 3)),
            Stage(_extra(256), _priors(0.8, 0.95, 2, 3)),
            Stage(_extra(128), _priors(0.95, 1, 2, 3)),
        ),
        zoom=2.5,
        record_side=512,
        record_format="JPEG",
    ),
    # Separable convolutions save arithmetic but not memory traffic, so at these widths a CPU gains little from them.
    "small": Size(
        side=96,
        stages=(
            Stage(
                (Convolution(16, 2), Convolution(32, 2), Convolution(64, 2), Convolution(64)), _priors(0.17, 0.33, 2)
            ),
            Stage((Convolution(96, 2), Convolution(96)), _priors(0.33, 0.58, 2)),
            Stage((Convolution(96, 2),), _priors(0.58, 1, 2)),
        ),
        zoom=1.25,
        record_side=128,
        record_format="PPM",
        channels_last=True,
    ),
}
