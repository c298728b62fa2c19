"""DeepSpeech2: convolutions, bidirectional GRUs, and a score for each token at each step."""

import paddle
from paddle import nn

from paddlecrew_trainer.recipes.deepspeech2.sizes import Convolution, Size

RELU_CEILING = 20.0


class DeepSpeech2Model(nn.Layer):  # type: ignore[misc]
    """Nothing in it looks across a batch or past an utterance's end, so padding changes no result."""

    def __init__(self, size: Size, width: int, tokens: int) -> None:
        super().__init__()
        self.convolutions, channels = nn.LayerList(), 1
        for convolution in size.convolutions:
            self.convolutions.append(_Convolution(channels, convolution))
            channels, width = convolution.channels, -(-width // convolution.stride[1])
        self._joined = width = channels * width
        self.recurrences = nn.LayerList()
        for _ in range(size.layers):
            self.recurrences.append(_Recurrence(width, size.cells))
            width = 2 * size.cells
        self.scores = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))

    def forward(self, features: paddle.Tensor, lengths: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """From [utterance, frame, feature] and each one's frames, to [utterance, step, token] and each one's steps."""
        hidden = features.unsqueeze(1)
        for convolution in self.convolutions:
            hidden, lengths = convolution(hidden, lengths)
        hidden = hidden.transpose([0, 2, 1, 3]).reshape([0, 0, self._joined])
        for recurrence in self.recurrences:
            hidden = recurrence(hidden, lengths)
        return self.scores(hidden), lengths


class _Convolution(nn.Layer):  # type: ignore[misc]
    def __init__(self, channels: int, shape: Convolution) -> None:
        super().__init__()
        self._stride = shape.stride[0]
        padding = [size // 2 for size in shape.kernel]
        self.filters = nn.Conv2D(channels, shape.channels, shape.kernel, shape.stride, padding)

    def forward(self, hidden: paddle.Tensor, lengths: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        inside = paddle.arange(paddle.shape(hidden)[2], dtype="int64").unsqueeze(0) < lengths.unsqueeze(1)
        hidden = hidden * inside.astype("float32").unsqueeze([1, 3])
        hidden = nn.functional.hardtanh(self.filters(hidden), 0.0, RELU_CEILING)
        return hidden, (lengths + (self._stride - 1)) // self._stride


class _Recurrence(nn.Layer):  # type: ignore[misc]
    def __init__(self, width: int, cells: int) -> None:
        super().__init__()
        # In place of the paper's batch norm, whose statistics would take in padding and differ between ranks.
        self.norm = nn.LayerNorm(width)
        self.gru = nn.GRU(width, cells, direction="bidirectional")

    def forward(self, hidden: paddle.Tensor, lengths: paddle.Tensor) -> paddle.Tensor:
        return self.gru(self.norm(hidden), sequence_length=lengths)[0]
