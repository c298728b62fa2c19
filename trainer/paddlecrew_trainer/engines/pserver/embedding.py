"""An embedding whose rows live on the parameter servers. A trainer holds only those of its current batch."""

import numpy as np
import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.engines.pserver.fleet import FleetTables, Floats

_ROWS_PER_PULL = 65536


class RemoteEmbedding(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.rows = rows
        self.width = width
        self._pulled: list[tuple[NDArray[np.int64], paddle.Tensor]] = []

    def attach(self, tables: FleetTables, table: int) -> None:
        """Once the model is built, since the tables take their shapes from it."""
        self._tables, self._table = tables, table

    def forward(self, ids: paddle.Tensor) -> paddle.Tensor:
        distinct, places = np.unique(ids.numpy().astype(np.int64).ravel(), return_inverse=True)
        if distinct[0] < 0 or distinct[-1] >= self.rows:
            # A pserver would make a row for any id, and the export would then lack it.
            raise IndexError(f"ids from {distinct[0]} to {distinct[-1]} do not fit an embedding of {self.rows} rows")
        rows = paddle.to_tensor(self._tables.pull_rows(self._table, distinct), stop_gradient=not self.training)
        if self.training:
            self._pulled.append((distinct, rows))
        return paddle.nn.functional.embedding(paddle.to_tensor(places.reshape(ids.shape)), rows)

    def push(self, decay: float, scale: float) -> None:
        """Sends one gradient for each row that this step used, however many lookups used it."""
        pulled = [(ids, rows) for ids, rows in self._pulled if rows.grad is not None]
        if not pulled:
            return
        used = np.concatenate([ids for ids, _ in pulled])
        distinct, first = np.unique(used, return_index=True)
        gradient = np.float32(decay) * np.concatenate([rows.numpy() for _, rows in pulled])[first]
        for ids, rows in pulled:
            gradient[np.searchsorted(distinct, ids)] += rows.grad.numpy()
        self._tables.push_rows(self._table, distinct, gradient * np.float32(scale))

    def forget_rows(self) -> None:
        self._pulled.clear()

    def all_rows(self) -> Floats:
        pieces = np.split(np.arange(self.rows), range(_ROWS_PER_PULL, self.rows, _ROWS_PER_PULL))
        return np.concatenate([self._tables.pull_rows(self._table, ids) for ids in pieces])
