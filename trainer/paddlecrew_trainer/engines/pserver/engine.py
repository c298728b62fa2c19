"""Training against parameter servers.

Each trainer runs the optimizer, and the servers only add up the changes. Their own optimizers know no schedule, and the
dense one takes seconds to save its state as text.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import paddle

from paddlecrew_trainer.checkpoint.arrays import LazyState, State, section
from paddlecrew_trainer.checkpoint.store import Checkpoint
from paddlecrew_trainer.engines.base import Engine, Share, flatten, local_embedding, set_weights, unflatten
from paddlecrew_trainer.engines.process_group import ProcessGroup
from paddlecrew_trainer.engines.pserver import table_files
from paddlecrew_trainer.engines.pserver.embedding import RemoteEmbedding
from paddlecrew_trainer.engines.pserver.fleet import Floats
from paddlecrew_trainer.engines.pserver.server import tables_for, take_marker
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Recipe
from paddlecrew_trainer.settings import Placement, Settings
from paddlecrew_trainer.storage.atomic_write import explain_write_errors

# Dense weights are exchanged after each step if that is cheap. Otherwise a few steps share one exchange.
_MOST_SHARE_EXCHANGING = 0.1
_MOST_STEPS_APART = 4
_NEGLIGIBLE_WEIGHTS = 250_000


class PserverEngine(Engine):
    mode = "pserver"

    def __init__(self, recipe: Recipe, settings: Settings, placement: Placement) -> None:
        self._recipe = recipe
        self._settings = settings
        self._build(recipe, settings, RemoteEmbedding)
        if self.embeddings:
            self.checkpoint_format = table_files.FORMAT
        self._tables = tables_for(self._weights, list(self.embeddings.values()), settings)
        self._tables.connect(flatten(self._weights).numpy())
        self.group = ProcessGroup(placement.rank, placement.ranks, self._tables.all_reduce)
        self._unshared_steps = 0
        self._exchange_seconds = self._exchanged_at = 0.0
        self._adopt(self._tables.pull_dense())
        unseen = self.group.on_leader(
            lambda: [each for each in placement.pservers if not take_marker(settings.output, each)]
        )
        if unseen := self.group.gather(unseen)[0]:
            self.cannot_save = f"pserver {unseen[0]} does not share {settings.output} with trainer 0"

    def update(self, loss: paddle.Tensor | None, share: Share, learning_rate: float, may_wait: bool) -> None:
        if loss is None:
            return
        # No trainer waits to hear the others' units, so each takes the mean over its own.
        (loss / max(share.units, 1)).backward()
        # The trainers' changes then add up to that of the global batch. Adam's steps have one size for any batch.
        fraction = share.samples / share.of_samples
        self._apply_gradients(learning_rate * (1 if self._settings.optimizer == "adam" else fraction))
        for embedding in self.embeddings.values():
            embedding.step(learning_rate, self._settings.weight_decay, fraction)
        self._unshared_steps += 1
        began = time.monotonic()
        is_cheap = self._exchange_seconds <= _MOST_SHARE_EXCHANGING * (began - self._exchanged_at)
        if is_cheap or self._base.size <= _NEGLIGIBLE_WEIGHTS or self._unshared_steps == _MOST_STEPS_APART:
            # A push lands some time later. So the pull comes first, and this trainer adds its own change to it.
            shared = self._tables.pull_dense()
            shared -= self._push()
            self._adopt(shared)
            self._exchanged_at = time.monotonic()
            self._exchange_seconds = self._exchanged_at - began

    def synchronize(self) -> None:
        if self._unshared_steps:
            self._push()
        self._tables.flush()
        self.group.gather(None)  # Until all have flushed.
        self._adopt(self._tables.pull_dense())
        super().synchronize()

    def save_remote_state(self, folder: Path) -> None:
        self._tables.save(folder.relative_to(self._settings.output) / table_files.TABLES)

    def load_remote_state(self, checkpoint: Checkpoint) -> None:
        if not self.embeddings:
            return
        if checkpoint.folder.parent == self._settings.output / "checkpoints" and table_files.is_loadable(checkpoint):
            self._load_tables(checkpoint.folder / table_files.TABLES)
            return
        with self._shared_folder() as folder:
            table_files.convert_tables(checkpoint, [embedding.width for embedding in self.embeddings.values()], folder)
            self._load_tables(folder)

    def start_with(self, state: State) -> None:
        self.group.on_leader(lambda: self._upload(section(state, "model")))
        # Trainer 0's moments stand for all. Where a checkpoint has none, they begin anew.
        moments = [name for name in state if name.startswith("optimizer/")]
        self.take(self.group.stream(LazyState(moments, state.__getitem__)))
        if self.group.is_leader:
            self._tables.overwrite_dense(flatten(self._weights).numpy())
        self.synchronize()

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes() | {name: (table.rows, table.width) for name, table in self.embeddings.items()}

    def whole_model(self) -> paddle.nn.Layer:
        whole = self._recipe.model(local_embedding)
        set_weights(whole, {name: value.numpy() for name, value in self.model.state_dict().items()})
        set_weights(whole, {name: table.all_rows() for name, table in self.embeddings.items()})
        return whole

    def close(self) -> None:
        self._tables.disconnect()

    def _push(self) -> Floats:
        """Sends what this trainer has taken off the dense weights since it last heard them."""
        change: Floats = self._base - flatten(self._weights).numpy()
        self._tables.subtract_dense(change)
        self._unshared_steps = 0
        return change

    def _adopt(self, weights: Floats) -> None:
        self._base = weights
        with paddle.no_grad():
            unflatten(paddle.to_tensor(weights), self._weights)

    def _upload(self, weights: State) -> None:
        set_weights(self.model, weights)
        for table, name in enumerate(self.embeddings):
            if name in weights:
                with self._shared_folder() as folder:
                    table_files.write_table(folder, table, weights[name])
                    self._tables.load(folder.relative_to(self._settings.output), table)

    def _load_tables(self, folder: Path) -> None:
        for table, embedding in enumerate(self.embeddings.values()):
            for each in (table, embedding.moments_table):
                if each is not None and table_files.filled_shards(folder, each):
                    self._tables.load(folder.relative_to(self._settings.output), each)

    @contextlib.contextmanager
    def _shared_folder(self) -> Iterator[Path]:
        """A temporary one that the pservers can read. Files are the only way to set a sparse table's rows."""
        if self.cannot_save:
            raise TrainerError(
                "OutputNotShared", f"cannot start from a model: {self.cannot_save}; give the job a volume"
            )
        output = self._settings.output
        with explain_write_errors(output), tempfile.TemporaryDirectory(prefix=".start-", dir=output) as folder:
            os.chmod(folder, 0o755)  # A pserver may be another user.
            yield Path(folder)
