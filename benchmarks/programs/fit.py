"""The mnist recipe's model and batch under paddle.Model.fit. It too evaluates and saves after each pass."""

import sys
from pathlib import Path

import numpy as np
import paddle

from paddlecrew_trainer.engines.base import local_embedding
from paddlecrew_trainer.recipes.mnist.convolution import Conv2D
from paddlecrew_trainer.recipes.mnist.dataset import read_digits
from paddlecrew_trainer.recipes.mnist.recipe import Mnist

data, output, (passes, workers, batch) = Path(sys.argv[1]), sys.argv[2], map(int, sys.argv[3:])


class Digits(paddle.io.Dataset):
    def __init__(self, part: str) -> None:
        digits = read_digits(data, part)
        self.images, self.labels = (
            digits.images[:, None].astype("float32") / 255,
            digits.labels.astype("int64")[:, None],
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.images[index], self.labels[index]


class EndOfPass(paddle.callbacks.Callback):
    def on_eval_end(self, logs: object = None) -> None:
        print("accuracy", flush=True)


Conv2D.forward = paddle.nn.Conv2D.forward  # The peer has Paddle's own convolution.
model = paddle.Model(Mnist(data).model(local_embedding))
model.prepare(paddle.optimizer.Adam(0.002, parameters=model.parameters()), paddle.nn.CrossEntropyLoss())
model.fit(
    Digits("train"),
    Digits("t10k"),
    batch,
    passes,
    save_dir=output,
    verbose=0,
    num_workers=workers,
    callbacks=[EndOfPass()],
)
