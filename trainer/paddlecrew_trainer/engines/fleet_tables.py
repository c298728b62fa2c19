"""Paddle's parameter server, as tables of numbers. Fleet's private calls are all here and in fleet_program."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.distributed import fleet

from paddlecrew_trainer.engines.fleet_program import declare_tables, lone_operator, sparse_name, static_graph
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.settings import Settings

Floats = NDArray[np.float32]

_CLIENT_FLAGS = (
    # By default a trainer holds 13 gradients back and sends their sum, adding them up in threads that race.
    "--pserver_push_dense_merge_limit=0",
    "--pserver_push_sparse_merge_limit=0",
    "--pserver_async_push_dense_interval_ms=2",
    "--pserver_async_push_sparse_interval_ms=2",
)
_MESSAGE_LIMITS = {
    "_ZN4brpc5fLU6419FLAGS_max_body_sizeE": 2**31 - 1,
    "_ZN4brpc5fLI6432FLAGS_socket_max_unwritten_bytesE": 2**33,
}
"""A server's share of the dense weights travels as one message, and both of these are 64 MB by default."""


def require_parameter_server() -> None:
    if not hasattr(paddle.base.core, "DistFleetWrapper"):
        raise TrainerError(
            "ParameterServerNotAvailable",
            f"this Paddle {paddle.__version__} has no parameter server; use Paddle 3.0.0 or 2.6.2, "
            "or remove pserver from the job to train collectively",
        )


class FleetTables:
    """One sparse table for each embedding, and one dense table for all other weights, which only adds up changes."""

    def __init__(self, dense_size: int, widths: Sequence[int], settings: Settings) -> None:
        if 4 * dense_size > 2**25:
            _allow_large_messages()
        self._widths = widths
        self._scope = paddle.static.Scope()
        with static_graph():
            fleet.init(is_collective=False, log_level="WARNING")
            declare_tables(dense_size, widths, settings)
        self._runtime = fleet.fleet._runtime_handle

    def serve(self) -> None:
        builder = self._runtime.ps_desc_builder
        with static_graph():
            builder.build_server_desc()
        # Piping the tables through gzip slows a save down.
        for table in builder.ps_desc.server_param.downpour_server_param.downpour_table_param:
            table.compress_in_save = False
        builder.build_server_desc = lambda: str(builder.ps_desc)
        with static_graph():
            fleet.init_server()
        fleet.run_server()

    def connect(self, weights: Floats) -> None:
        """Joins the other trainers. The pservers start from rank 0's weights."""
        self._set(dense=weights)
        self._runtime.ps_desc_builder.ps_desc.init_gflags = " ".join(_CLIENT_FLAGS)
        with static_graph():
            fleet.init_worker([self._scope])
        self._client = self._runtime._worker
        tables = {table.origin_varnames()[0]: table.table_id() for table in self._runtime._send_ctx.values()}
        self._dense_table = tables["dense@GRAD"]
        self._sparse_tables = [tables[f"{sparse_name(index)}@GRAD"] for index in range(len(self._widths))]
        self._push_dense = lone_operator(
            "send", {"X": "gradient"}, {"Out": "gradient"}, table_id=self._dense_table, send_varnames=["dense"]
        )
        self._pull_rows, self._push_rows = [], []
        for number, width in zip(self._sparse_tables, self._widths, strict=True):
            table = {"table_id": number, "padding_idx": 0}
            pull, push = {"Ids": "ids", "W": "row"}, {"Ids": "ids", "Shows": "shows", "Clicks": "clicks"}
            rows = {"Outputs": "rows"}
            self._pull_rows.append(
                lone_operator("distributed_lookup_table", pull, rows, lookup_table_version="lookup_table_v2", **table)
            )
            self._push_rows.append(
                lone_operator("distributed_push_sparse", push | rows, rows, size=width, slots=[0], **table)
            )

    def pull_dense(self) -> Floats:
        self._client.pull_dense_params(self._scope, self._dense_table, ["dense"])
        return self._get("dense")

    def subtract_dense(self, change: Floats) -> None:
        self._run(self._push_dense, gradient=change)

    def overwrite_dense(self, weights: Floats) -> None:
        self._set(dense=weights)
        self._client.push_dense_params(self._scope, self._dense_table, ["dense"])

    def pull_rows(self, table: int, ids: NDArray[np.int64]) -> Floats:
        # The operator learns the width from a local weight, whose values it never reads.
        row = np.zeros((1, self._widths[table]), np.float32)
        self._run(self._pull_rows[table], ids=ids[np.newaxis], row=row, rows=row)
        return self._get("rows").reshape(len(ids), -1)

    def push_rows(self, table: int, ids: NDArray[np.int64], gradient: Floats) -> None:
        # Paddle multiplies sparse gradients by their first dimension, which it takes for the batch size.
        shows, clicks = np.ones(1, np.float32), np.zeros(1, np.float32)
        self._run(self._push_rows[table], ids=ids[np.newaxis], rows=gradient[np.newaxis], shows=shows, clicks=clicks)

    def flush(self) -> None:
        """Waits until the pservers have applied all that this trainer pushed."""
        self._client.client_flush()

    def save(self, folder: Path) -> None:
        """Saves the sparse tables. The pservers put `folder` into shell commands unquoted, so it must be plain."""
        if not self._sparse_tables:
            return
        for table in self._sparse_tables:
            self._client.save_one_model(table, str(folder), 0)
        # That call only logs a failure, and a pserver that died in it leaves short files. This one changes nothing,
        # and fails unless every pserver answers.
        try:
            self.overwrite_dense(self.pull_dense())
        except ValueError:
            raise TrainerError("PserverLost", "a pserver stopped answering during a save", retry=True) from None

    def load(self, folder: Path, table: int) -> None:
        self._client.load_one_table(self._sparse_tables[table], str(folder), 0)

    def disconnect(self) -> None:
        """Stops the threads that send, which would otherwise crash while the process exits."""
        self._client.stop_worker()

    def add_up(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        total = fleet.fleet._role_maker._gloo._worker_comm.all_reduce(values.view(np.uint64).tolist(), "sum")
        return np.array(total, np.uint64).view(np.int64)

    def _run(self, operator: Any, **variables: NDArray[Any]) -> None:
        self._set(**variables)
        operator.run(self._scope, paddle.CPUPlace())

    def _set(self, **variables: NDArray[Any]) -> None:
        for name, array in variables.items():
            self._scope.var(name).get_tensor().set(array, paddle.CPUPlace())

    def _get(self, name: str) -> Floats:
        return np.array(self._scope.var(name).get_tensor())


def _allow_large_messages() -> None:
    """Paddle's flags, init_gflags included, do not reach those of its RPC library."""
    library = ctypes.CDLL(paddle.base.libpaddle.__file__)
    for symbol, limit in _MESSAGE_LIMITS.items():
        ctypes.c_int64.in_dll(library, symbol).value = limit
