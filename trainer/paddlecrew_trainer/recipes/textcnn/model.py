"""The network. It computes on real words only, so padding neither costs time nor changes a result."""

import paddle
from paddle import nn

from paddlecrew_trainer.recipe import MakeEmbedding

WIDTH = 128
FILTERS = 128
WINDOWS = (3, 4, 5)
HIDDEN = 2000
DROPOUT = 0.2

_REACH = max(WINDOWS) // 2

Words = tuple[paddle.Tensor, paddle.Tensor, paddle.Tensor]
"""The vectors of a title's words in all rows, the row of each, and the length of each row."""


class Tagger(nn.Layer):  # type: ignore[misc]
    """Takes three titles of [rows, words] and topics of [rows], and gives a logit for each label."""

    def __init__(self, embedding: MakeEmbedding, words: int, topics: int, labels: int) -> None:
        super().__init__()
        self.words = embedding(words + 1, WIDTH)
        self.topics = embedding(topics + 1, WIDTH)
        self.first = Convolutions()
        self.second = Convolutions()
        features = 2 * len(WINDOWS) * FILTERS + 4 * WIDTH
        self.norm = nn.BatchNorm1D(features)
        # About what these features have. From Paddle's 1 it would take a hundred steps before predictions made sense.
        self.norm._variance.set_value(paddle.full([features], 1e-3))
        self.dropout = nn.Dropout(DROPOUT)
        self.hidden = nn.Linear(features, HIDDEN)
        # Most labels are rare. Starting at even odds, the first steps would go to learning just that.
        rare = nn.initializer.Constant(-4.0)
        self.labels = nn.Linear(HIDDEN, labels, bias_attr=paddle.ParamAttr(initializer=rare))

    def forward(
        self, first: paddle.Tensor, second: paddle.Tensor, third: paddle.Tensor, topics: paddle.Tensor
    ) -> paddle.Tensor:
        features = [
            self.first(self.look_up(first)),
            self.second(self.look_up(second)),
            _mean(self.look_up(third)),
            self.topics(topics),
        ]
        normalised = self.dropout(self.norm(paddle.concat(features, axis=1)))
        return self.labels(nn.functional.relu(self.hidden(normalised)))

    def look_up(self, title: paddle.Tensor) -> Words:
        width = paddle.shape(title)[1].astype("int64")
        is_real = title != 0
        lengths = is_real.astype("float32").sum(axis=1, keepdim=True)
        # An empty row keeps one padding, so that pooling gives it a result.
        is_kept = paddle.logical_or(is_real, paddle.arange(width).astype("float32") + lengths == 0)
        places = paddle.nonzero(is_kept.astype("int64").flatten()).flatten()
        vectors = self.words(paddle.gather(title.flatten(), places))
        return vectors, places // width, lengths


class Convolutions(nn.Layer):  # type: ignore[misc]
    """The maximum of each filter over a window around each word, and then the mean of the words."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.LayerList([nn.Linear(window * WIDTH, FILTERS) for window in WINDOWS])

    def forward(self, words: Words) -> paddle.Tensor:
        vectors, rows, lengths = words
        # Spaced out so that zeros stand between the rows, and at both ends.
        count = paddle.shape(rows)[0].astype("int64")
        places = paddle.arange(count) + (rows + 1) * _REACH
        spaced = paddle.scatter(paddle.zeros([places[-1] + _REACH + 1], "int64"), places, paddle.arange(count) + 1)
        table = paddle.concat([paddle.zeros([1, WIDTH]), vectors])
        maxima = []
        for number in range(len(WINDOWS)):
            window = WINDOWS[number]
            around = (places.unsqueeze(1) + paddle.arange(window) - window // 2).flatten()
            unfolded = paddle.gather(table, paddle.gather(spaced, around)).reshape([-1, window * WIDTH])
            maxima.append(paddle.geometric.segment_max(self.filters[number](unfolded), rows))
        # tanh rises throughout, so it can wait until only the maxima are left.
        return paddle.concat([paddle.tanh(paddle.concat(maxima, axis=1)) * lengths.clip(max=1), _mean(words)], axis=1)


def _mean(words: Words) -> paddle.Tensor:
    vectors, rows, lengths = words
    return paddle.geometric.segment_sum(vectors, rows) / lengths.clip(min=1)
