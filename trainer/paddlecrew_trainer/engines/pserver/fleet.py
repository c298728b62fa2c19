"""Paddle's parameter server, as tables of numbers. All of fleet's private calls are here.

Fleet wants to rewrite a static program, and moves weights through host memory only. So it is shown a stand-in with
the shapes of the model, which sets up the tables, and single operators on the CPU carry the numbers. The real
model then runs eagerly, on any device.
"""

import contextlib
import ctypes
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.distributed import fleet

from paddlecrew_trainer.engines.pserver.table_files import SHARDS
from paddlecrew_trainer.errors import TrainerError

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


class SparseTable(NamedTuple):
    width: int
    initial_range: float
    """A new row is drawn uniformly within this distance of zero."""


class FleetTables:
    """Sparse tables of rows, and one dense table for all other weights. All of them only add up changes."""

    def __init__(self, dense_size: int, sparse: Sequence[SparseTable]) -> None:
        if 4 * dense_size > 2**25:
            _allow_large_messages()
        self._widths = [table.width for table in sparse]
        self._scope = paddle.static.Scope()
        with _static_graph():
            fleet.init(is_collective=False, log_level="WARNING")
            _declare_tables(dense_size, sparse)
        self._runtime = fleet.fleet._runtime_handle

    def serve(self) -> None:
        builder = self._runtime.ps_desc_builder
        with _static_graph():
            builder.build_server_desc()
        # Piping the tables through gzip slows a save down.
        for table in builder.ps_desc.server_param.downpour_server_param.downpour_table_param:
            table.compress_in_save = False
        builder.build_server_desc = lambda: str(builder.ps_desc)
        with _static_graph():
            fleet.init_server()
        fleet.run_server()

    def connect(self, weights: Floats) -> None:
        """Joins the other trainers. The pservers start from rank 0's weights."""
        self._set(dense=weights)
        self._runtime.ps_desc_builder.ps_desc.init_gflags = " ".join(_CLIENT_FLAGS)
        with _static_graph():
            fleet.init_worker([self._scope])
        self._client = self._runtime._worker
        tables = {table.origin_varnames()[0]: table.table_id() for table in self._runtime._send_ctx.values()}
        self._dense_table = tables["dense@GRAD"]
        self._sparse_tables = [tables[f"{_sparse_name(index)}@GRAD"] for index in range(len(self._widths))]
        self._push_dense = _lone_operator(
            "send", {"X": "gradient"}, {"Out": "gradient"}, table_id=self._dense_table, send_varnames=["dense"]
        )
        self._pull_rows, self._push_rows = [], []
        for number, width in zip(self._sparse_tables, self._widths, strict=True):
            table = {"table_id": number, "padding_idx": 0}
            pull, push = {"Ids": "ids", "W": "row"}, {"Ids": "ids", "Shows": "shows", "Clicks": "clicks"}
            rows = {"Outputs": "rows"}
            self._pull_rows.append(
                _lone_operator("distributed_lookup_table", pull, rows, lookup_table_version="lookup_table_v2", **table)
            )
            self._push_rows.append(
                _lone_operator("distributed_push_sparse", push | rows, rows, size=width, slots=[0], **table)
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

    def subtract_rows(self, table: int, ids: NDArray[np.int64], change: Floats) -> None:
        # Paddle multiplies sparse gradients by their first dimension, which it takes for the batch size.
        shows, clicks = np.ones(1, np.float32), np.zeros(1, np.float32)
        self._run(self._push_rows[table], ids=ids[np.newaxis], rows=change[np.newaxis], shows=shows, clicks=clicks)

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

    def all_reduce(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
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


@contextlib.contextmanager
def _static_graph() -> Iterator[None]:
    """Also keeps the pages of debugging output that fleet prints out of the rank's log."""
    device = paddle.get_device()
    paddle.enable_static()
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        paddle.disable_static()
        paddle.set_device(device)


def _sparse_name(index: int) -> str:
    return f"sparse{index:03d}"


def _declare_tables(dense_size: int, sparse: Sequence[SparseTable]) -> None:
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    zeros = paddle.nn.initializer.Constant(0)
    with paddle.utils.unique_name.guard():
        loss = paddle.static.create_parameter([dense_size], "float32", "dense", default_initializer=zeros).sum()
        for index, (width, initial_range) in enumerate(sparse):
            ids = paddle.static.data(f"ids{index}", [None, 1], "int64")
            attributes = paddle.ParamAttr(_sparse_name(index), initializer=zeros)
            loss += paddle.static.nn.sparse_embedding(ids, [1, width], param_attr=attributes).sum()
            _describe_sparse_table(strategy.strategy.downpour_table_param.add(), _sparse_name(index), initial_range)
        fleet.distributed_optimizer(paddle.optimizer.SGD(1.0), strategy).minimize(loss)


def _describe_sparse_table(table: Any, name: str, initial_range: float) -> None:
    """Left to itself, fleet uses Adam, and clips weights at 10."""
    table.table_name = name
    table.shard_num = SHARDS
    table.accessor.ctr_accessor_param.zero_init = False
    for rule in (table.accessor.embed_sgd_param, table.accessor.embedx_sgd_param):
        rule.name = "SparseNaiveSGDRule"
        rule.naive.learning_rate = 1
        rule.naive.initial_range = initial_range
        rule.naive.weight_bounds.extend([-1e30, 1e30])


def _lone_operator(kind: str, inputs: Mapping[str, str], outputs: Mapping[str, str], **attributes: object) -> Any:
    """One of Paddle's operators, to run on the variables of these names without a program around it."""
    program = paddle.static.Program()
    description = program.global_block().desc.append_op()
    description.set_type(kind)
    for slot, name in inputs.items():
        description.set_input(slot, [name])
    for slot, name in outputs.items():
        description.set_output(slot, [name])
    for name, value in attributes.items():
        description._set_attr(name, value)
    description.check_attrs()
    return paddle.base.core.Operator.create(description.serialize_to_string())
