"""Training against parameter servers: trainers push gradients and pull weights, and the servers run the optimizer."""

import os
from pathlib import Path

import numpy as np
import paddle

from paddlecrew_trainer.checkpoints import Checkpoint
from paddlecrew_trainer.engines.base import (
    Engine,
    Share,
    flatten,
    local_embedding,
    section,
    set_weights,
    trainable,
    unflatten,
)
from paddlecrew_trainer.engines.fleet_tables import FleetTables, require_parameter_server
from paddlecrew_trainer.engines.remote_embedding import RemoteEmbedding
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.output import explain_write_errors
from paddlecrew_trainer.placement import Placement
from paddlecrew_trainer.recipe import Arrays, Recipe
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.team import Team


def check_pserver_mode(settings: Settings, placement: Placement) -> None:
    require_parameter_server()
    for is_asked, asked, why in (
        (settings.schedule != "constant", f"--schedule {settings.schedule}", "keeps one learning rate"),
        (settings.warmup_passes, "--warmup-passes", "keeps one learning rate"),
        (settings.optimizer == "momentum", "--optimizer momentum", "has only adam and sgd"),
    ):
        if is_asked:
            raise TrainerError(
                "UnsupportedSetting",
                f"{asked} cannot work here: Paddle's parameter server {why}; "
                "change that option, or remove pserver from the job",
            )
    if not placement.serves and placement.ranks > 1 and os.environ.get("PADDLE_WITH_GLOO") not in ("1", "2"):
        raise TrainerError(
            "BadEnvironment", "several trainers need PADDLE_WITH_GLOO=1: without it they cannot wait for each other"
        )


def serve(recipe: Recipe, settings: Settings, address: str) -> None:
    """Runs one parameter server until it is signalled."""
    tables = _RemoteModel(recipe, settings).tables
    with explain_write_errors(settings.output):
        settings.output.mkdir(parents=True, exist_ok=True)
        _marker(settings.output, address).touch()
    # Trainers name checkpoints relative to this folder, which keeps the user's path out of Paddle's shell commands.
    os.chdir(settings.output)
    tables.serve()


class PserverEngine(Engine):
    mode = "pserver"

    def __init__(self, recipe: Recipe, settings: Settings, placement: Placement) -> None:
        self._recipe = recipe
        self._settings = settings
        remote = _RemoteModel(recipe, settings)
        self.model, self._weights = remote.model, remote.weights
        self._embeddings, self._tables = remote.embeddings, remote.tables
        self._tables.connect(flatten(self._weights).numpy())
        self.team = Team(placement.rank, placement.ranks, self._tables.add_up)
        self._pull()
        unseen = [address for address in placement.pservers if self.team.leads and not self._take_marker(address)]
        if unseen := self.team.gather(unseen)[0]:
            self.cannot_save = f"pserver {unseen[0]} does not share {settings.output} with trainer 0"

    def update(self, loss: paddle.Tensor | None, share: Share, learning_rate: float) -> None:
        if loss is not None:
            # No trainer waits to hear the others' units, so each goes by its own. The fractions add up to one.
            fraction = share.samples / share.of_samples
            (loss / (max(share.units, 1) * share.of_samples / share.samples)).backward()
            gradient = flatten([weight.grad for weight in self._weights])
            if limit := self._settings.clip_norm * fraction:
                gradient *= limit / max(limit, float(np.linalg.norm(gradient.numpy())))
            # The servers ignore weight decay, so it travels in the gradient.
            decay = self._settings.weight_decay * fraction
            if decay:
                gradient += decay * flatten(self._weights)
            self._tables.push_dense(gradient.numpy())
            for embedding in self._embeddings:
                embedding.push(decay)
            self.model.clear_gradients()
        self._pull()

    def settle(self) -> None:
        self._tables.flush()
        self.team.gather(None)  # Until all have flushed.
        self._pull()
        super().settle()

    def save_remote_state(self, folder: Path) -> None:
        self._tables.save(folder.relative_to(self._settings.output) / "tables")

    def restore(self, checkpoint: Checkpoint | None) -> None:
        state = self._read_state(checkpoint)
        if checkpoint:
            self.model.set_state_dict(section(state, "model"))
            self._tables.load(checkpoint.folder.relative_to(self._settings.output) / "tables")
            # The servers' files keep only six digits.
            self._tables.overwrite_dense(flatten(self._weights).numpy())
        self.settle()

    def start_with(self, state: Arrays) -> None:
        if self._embeddings:
            raise TrainerError("UnsupportedSetting", "--start-from cannot fill the pservers' sparse tables")
        if self.team.leads:
            set_weights(self.model, section(state, "model"))
            self._tables.overwrite_dense(flatten(self._weights).numpy())
        self.settle()

    def whole_model(self) -> paddle.nn.Layer:
        tables = []

        def embedding(rows: int, width: int) -> paddle.nn.Layer:
            tables.append(local_embedding(rows, width))
            return tables[-1]

        whole = self._recipe.model(embedding)
        for name, value in self.model.state_dict().items():
            whole.state_dict()[name].set_value(value)
        for table, remote in zip(tables, self._embeddings, strict=True):
            table.weight.set_value(remote.all_rows())
        return whole

    def close(self) -> None:
        self._tables.disconnect()

    def _pull(self) -> None:
        with paddle.no_grad():
            unflatten(paddle.to_tensor(self._tables.pull_dense()), self._weights)

    def _take_marker(self, address: str) -> bool:
        with explain_write_errors(self._settings.output):
            try:
                _marker(self._settings.output, address).unlink()
            except FileNotFoundError:
                return False
        return True


class _RemoteModel:
    """A recipe's model and the tables that hold its weights, which servers and trainers must derive alike."""

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self.embeddings: list[RemoteEmbedding] = []
        self.model = recipe.model(self._embedding)
        self.weights = trainable(self.model)
        dense_size = sum(int(weight.size) for weight in self.weights)
        self.tables = FleetTables(dense_size, [embedding.width for embedding in self.embeddings], settings)
        for embedding in self.embeddings:
            embedding.tables = self.tables

    def _embedding(self, rows: int, width: int) -> RemoteEmbedding:
        self.embeddings.append(RemoteEmbedding(len(self.embeddings), rows, width))
        return self.embeddings[-1]


def _marker(output: Path, address: str) -> Path:
    """A file by which trainer 0 can tell that a pserver writes to the same folder."""
    return output / f".pserver-{address.replace(':', '-')}"
