"""The detector: stages of convolutions, each with a head that corrects and classifies its priors."""

import math

import numpy as np
import paddle
from paddle import nn

from paddlecrew_trainer.recipes.ssd.model import channels_last
from paddlecrew_trainer.recipes.ssd.model.boxes import centres, extents
from paddlecrew_trainer.recipes.ssd.model.priors import SHIFT_UNIT, STRETCH_UNIT, prior_boxes
from paddlecrew_trainer.recipes.ssd.model.sizes import Convolution, Size

_FIRST_BACKGROUND_ODDS = 20


class Detector(nn.Layer):  # type: ignore[misc]
    def __init__(self, size: Size, classes: int) -> None:
        super().__init__()
        self.stages, self.heads = nn.LayerList(), nn.LayerList()
        channels = 3
        for stage in size.stages:
            layers = []
            for layer in stage.layers:
                layers += _layers(channels, layer)
                channels = layer.filters
            self.stages.append(nn.Sequential(*layers))
            self.heads.append(_head(channels, len(stage.priors), classes))
        self._channels_last = size.channels_last
        self._shape = [0, len(prior_boxes(size)), 4 + 1 + classes]

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        """From RGB bytes by image, row and column, to each prior's four offsets and its logits, background first."""
        pixels = images.astype("float32") / 127.5 - 1
        if self._channels_last and paddle.in_dynamic_mode() and paddle.get_device() == "cpu":
            predictions = self.predict_channels_last(pixels)
        else:
            predictions = self.predict(pixels.transpose([0, 3, 1, 2]))
        return predictions

    def predict(self, maps: paddle.Tensor) -> paddle.Tensor:
        predictions = []
        for index, stage in enumerate(self.stages):
            maps = stage(maps)
            predictions.append(self.heads[index](maps).transpose([0, 2, 3, 1]).flatten(1))
        return paddle.concat(predictions, axis=1).reshape(self._shape)

    def predict_channels_last(self, maps: paddle.Tensor) -> paddle.Tensor:
        predictions = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            maps = channels_last.run(stage, maps)
            predictions.append(channels_last.run(head, maps).flatten(1))
        return paddle.concat(predictions, axis=1).reshape(self._shape)


class Decoder(nn.Layer):  # type: ignore[misc]
    def __init__(self, size: Size) -> None:
        super().__init__()
        priors = np.ascontiguousarray(prior_boxes(size))
        self.register_buffer("middles", paddle.to_tensor(centres(priors)))
        self.register_buffer("sizes", paddle.to_tensor(extents(priors)))

    def forward(self, predictions: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Each prior's box, as fractions of the image, and its probability of each class."""
        shifts, stretches, logits = predictions.split([2, 2, -1], axis=2)
        middles = self.middles + shifts * SHIFT_UNIT * self.sizes
        halves = (stretches * STRETCH_UNIT).exp() * self.sizes / 2
        boxes = paddle.concat([middles - halves, middles + halves], axis=2)
        return boxes.clip(0, 1), nn.functional.softmax(logits)[:, :, 1:]


def _layers(channels: int, layer: Convolution) -> list[nn.Layer]:
    def unit(filters: int, kernel: int, stride: int, groups: int = 1) -> list[nn.Layer]:
        convolution = nn.Conv2D(channels, filters, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
        return [convolution, nn.BatchNorm2D(filters), nn.ReLU()]

    if layer.separable:
        return unit(channels, layer.kernel, layer.stride, channels) + unit(layer.filters, 1, 1)
    return unit(layer.filters, layer.kernel, layer.stride)


def _head(channels: int, priors: int, classes: int) -> nn.Layer:
    # Nearly every prior is background. A head that starts out saying so is spared large first steps.
    bias = np.tile(np.array([0] * 4 + [math.log(_FIRST_BACKGROUND_ODDS * classes)] + [0] * classes, np.float32), priors)
    start = nn.initializer.Normal(std=0.3 / math.sqrt(9 * channels))
    return nn.Conv2D(channels, len(bias), 3, padding=1, weight_attr=start, bias_attr=nn.initializer.Assign(bias))
