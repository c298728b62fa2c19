"""An embedding whose rows live on the parameter servers. A trainer holds only those of its current batch.

The trainer runs the optimizer, because that of the servers keeps one learning rate for ever. With Adam the rows'
moments lie on the servers too, in a second table.
"""

import numpy as np
import paddle
from numpy.typing import NDArray

from paddlecrew_trainer.engines.pserver.fleet import FleetTables, Floats

_ROWS_PER_PULL = 65536
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class RemoteEmbedding(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.rows = rows
        self.width = width
        self.moments_width = 1 + 2 * (1 + width)
        self._pulled: list[tuple[NDArray[np.int64], paddle.Tensor]] = []

    def attach(self, tables: FleetTables, table: int, moments_table: int | None) -> None:
        """Once the model is built, since the tables take their shapes from it."""
        self._tables, self._table, self.moments_table = tables, table, moments_table

    def forward(self, ids: paddle.Tensor) -> paddle.Tensor:
        distinct, places = np.unique(ids.numpy().astype(np.int64).ravel(), return_inverse=True)
        if distinct[0] < 0 or distinct[-1] >= self.rows:
            # A pserver would make a row for any id, and the export would then lack it.
            raise IndexError(f"ids from {distinct[0]} to {distinct[-1]} do not fit an embedding of {self.rows} rows")
        rows = paddle.to_tensor(self._tables.pull_rows(self._table, distinct), stop_gradient=not self.training)
        if self.training:
            self._pulled.append((distinct, rows))
        return paddle.nn.functional.embedding(paddle.to_tensor(places.reshape(ids.shape)), rows)

    def step(self, learning_rate: float, decay: float, fraction: float) -> None:
        """Updates each row once, however many lookups used it. `fraction` is this trainer's part of the batch."""
        pulled = [(ids, rows) for ids, rows in self._pulled if rows.grad is not None]
        self._pulled.clear()
        if not pulled:
            return
        used = np.concatenate([ids for ids, _ in pulled])
        distinct, first = np.unique(used, return_index=True)
        gradient = np.float32(decay) * np.concatenate([rows.numpy() for _, rows in pulled])[first]
        for ids, rows in pulled:
            gradient[np.searchsorted(distinct, ids)] += rows.grad.numpy()
        gradient *= fraction
        if self.moments_table is not None:
            gradient = self._adam_direction(self.moments_table, distinct, gradient, fraction)
        self._tables.subtract_rows(self._table, distinct, gradient * np.float32(learning_rate))

    def _adam_direction(self, table: int, ids: NDArray[np.int64], gradient: Floats, fraction: float) -> Floats:
        """Each moment comes with the same moving average of 1, which corrects its bias whatever updates have landed.

        The first column is unused, since it is the only one that Paddle applies a row's first update to.
        """
        ones = np.ones((len(ids), 1), np.float32)
        # Trainers read stale moments. Together they may replace an average once in a step, or it would oscillate.
        rates = np.array([0, min(1 - _BETA_1, fraction), 1 - _BETA_2], np.float32)
        moments = self._tables.pull_rows(table, ids)
        change = moments - np.hstack([ones, ones, gradient, ones, gradient**2])
        change *= rates.repeat([1, 1 + self.width, 1 + self.width])
        self._tables.subtract_rows(table, ids, change)
        first, second = (part[:, 1:] / part[:, :1] for part in np.hsplit((moments - change)[:, 1:], 2))
        return np.asarray(first / (np.sqrt(second) + _EPSILON))

    def all_rows(self) -> Floats:
        pieces = np.split(np.arange(self.rows), range(_ROWS_PER_PULL, self.rows, _ROWS_PER_PULL))
        return np.concatenate([self._tables.pull_rows(self._table, ids) for ids in pieces])
