"""What the loop asks of an engine, and the part that both engines share."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.checkpoint.arrays import LazyState, State, section
from paddlecrew_trainer.checkpoint.store import Checkpoint
from paddlecrew_trainer.engines.process_group import ProcessGroup
from paddlecrew_trainer.engines.serialization import decode, encode
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import MakeEmbedding, Recipe
from paddlecrew_trainer.settings import Settings

EMBEDDING_RANGE = 0.05
"""The rows of an embedding start uniformly within this distance of zero."""


class Share(NamedTuple):
    """A rank's part of a global batch."""

    samples: int
    of_samples: int
    units: int
    """What its loss is a sum over."""


class Engine(ABC):
    mode: str
    model: paddle.nn.Layer
    group: ProcessGroup
    seconds_with_peers = 0.0
    """How long the latest update that could be timed has waited for the other ranks."""
    cannot_save: str | None = None
    """Why this job can have no checkpoints, if it cannot."""
    checkpoint_format = 1

    def _build(self, recipe: Recipe, settings: Settings, embedding: MakeEmbedding) -> None:
        self.model, self.embeddings = build_model(recipe, embedding)
        self._weights = trainable(self.model)
        optimizer = {
            "adam": paddle.optimizer.Adam,
            "sgd": paddle.optimizer.SGD,
            "momentum": functools.partial(paddle.optimizer.Momentum, momentum=settings.momentum),
        }[settings.optimizer]
        self._optimizer = optimizer(
            settings.learning_rate,
            parameters=self._weights,
            weight_decay=settings.weight_decay or None,
            grad_clip=paddle.nn.ClipGradByGlobalNorm(settings.clip_norm) if settings.clip_norm else None,
        )

    def _apply_gradients(self, learning_rate: float) -> None:
        self._optimizer.set_lr(learning_rate)
        self._optimizer.step()
        self._optimizer.clear_grad()

    @abstractmethod
    def update(self, loss: paddle.Tensor | None, share: Share, learning_rate: float, may_wait: bool) -> None:
        """Learns from the summed loss of this rank's share, which is None if that is empty.

        `may_wait` says that the loop is about to wait for the device anyway.
        """

    def synchronize(self) -> None:
        """Gives every rank the same model, with all updates so far. Rank 0's batch-norm statistics stand for all."""
        statistics = {name: value for name, value in self.model.state_dict().items() if value.stop_gradient}
        if statistics and self.group.size > 1:
            set_weights(self.model, decode(self.group.broadcast(encode(dict(as_state(statistics))))))

    def tensors(self) -> dict[str, paddle.Tensor]:
        """What this process holds of a checkpoint."""
        parts = {"model": self.model.state_dict(), "optimizer": self._optimizer.state_dict()}
        return {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}

    def save_remote_state(self, folder: Path) -> None:  # noqa: B027
        """Adds what other processes hold of a checkpoint. Called on rank 0 only."""

    def load_remote_state(self, checkpoint: Checkpoint) -> None:  # noqa: B027
        """Gives other processes their part of a checkpoint, which may be another run's. Called on rank 0 only."""

    def restore(self, checkpoint: Checkpoint | None) -> None:
        """Called on every rank. Only rank 0 is given the checkpoint."""
        self.start_with(self.group.on_leader(lambda: self._load(checkpoint) if checkpoint else {}) or {})

    @abstractmethod
    def start_with(self, state: State) -> None:
        """Takes over those weights of the whole model that `state` has. Called on every rank; only rank 0 has any."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of the whole model."""
        return {name: tuple(value.shape) for name, value in self.model.state_dict().items()}

    def whole_model(self) -> paddle.nn.Layer:
        """The trained model, with nothing left on other processes. Called on rank 0 only."""
        return self.model

    def close(self) -> None:  # noqa: B027
        """Leaves the job."""

    def take(self, arrays: Iterable[tuple[str, NDArray[Any]]]) -> None:
        """Sets this process's weights and moments, which are named as in a checkpoint."""
        weights, moments = self.model.state_dict(), {}
        for label, array in arrays:
            part, _, name = label.partition("/")
            if part == "optimizer":
                moments[name] = paddle.to_tensor(array)
            elif name in weights:
                weights[name].set_value(array)
            del array  # Before the next is read.
        if moments:
            self._optimizer.set_state_dict(moments)

    def _load(self, checkpoint: Checkpoint) -> State:
        """Gives other processes their part of the checkpoint, and returns the rest."""
        state, shapes = checkpoint.read_state(), Engine.shapes(self)  # Without what other processes hold.
        saved = {name: array.shape for name, array in section(state, "model").items()}
        if differing := sorted(saved.items() ^ shapes.items()):
            raise TrainerError(
                "CheckpointMismatch",
                f"the checkpoint is of another model: they differ in {differing[0][0]}; use another output folder",
            )
        self.load_remote_state(checkpoint)
        return state


def build_model(recipe: Recipe, embedding: MakeEmbedding) -> tuple[paddle.nn.Layer, dict[str, paddle.nn.Layer]]:
    """Also gives its embeddings in the order that they were made, by the names of their weights in a whole model."""
    made = []

    def make(rows: int, width: int) -> paddle.nn.Layer:
        made.append(embedding(rows, width))
        return made[-1]

    model = recipe.model(make)
    names = {id(layer): name for name, layer in model.named_sublayers()}
    return model, {f"{names[id(layer)]}.weight": layer for layer in made}


def local_embedding(rows: int, width: int) -> paddle.nn.Layer:
    initializer = paddle.nn.initializer.Uniform(-EMBEDDING_RANGE, EMBEDDING_RANGE)
    return paddle.nn.Embedding(rows, width, padding_idx=0, weight_attr=paddle.ParamAttr(initializer=initializer))


def trainable(model: paddle.nn.Layer) -> list[paddle.Tensor]:
    """The weights to train, each with a gradient of zeros, so an empty share or an unused layer is no special case."""
    weights = [weight for weight in model.parameters() if not weight.stop_gradient]
    paddle.autograd.backward([(weight * 0).sum() for weight in weights])
    return weights


def as_state(tensors: Mapping[str, paddle.Tensor]) -> State:
    return LazyState(tensors, lambda name: tensors[name].numpy())


def set_weights(model: paddle.nn.Layer, arrays: State) -> None:
    for name, value in model.state_dict().items():
        if name in arrays:
            value.set_value(arrays[name])


def flatten(tensors: list[paddle.Tensor]) -> paddle.Tensor:
    return paddle.concat([tensor.reshape([-1]) for tensor in tensors])


def unflatten(flat: paddle.Tensor, into: list[paddle.Tensor]) -> None:
    for piece, tensor in zip(flat.split([int(tensor.size) for tensor in into]), into, strict=True):
        paddle.assign(piece.reshape(tensor.shape), tensor)
