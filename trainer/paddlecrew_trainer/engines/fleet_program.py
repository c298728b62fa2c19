"""The static program that fleet is shown.

Fleet wants to rewrite a static program, and moves weights through host memory only. So it is shown a stand-in with
the shapes of the model, which sets up the tables, and single operators on the CPU carry the numbers. The real
model then runs eagerly, on any device.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import paddle
from paddle.distributed import fleet

from paddlecrew_trainer.engines.base import EMBEDDING_RANGE
from paddlecrew_trainer.engines.sparse_files import SHARDS
from paddlecrew_trainer.settings import Settings


@contextlib.contextmanager
def static_graph() -> Iterator[None]:
    """Also keeps the pages of debugging output that fleet prints out of the rank's log."""
    device = paddle.get_device()
    paddle.enable_static()
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        paddle.disable_static()
        paddle.set_device(device)


def sparse_name(index: int) -> str:
    return f"sparse{index}"


def declare_tables(dense_size: int, widths: Sequence[int], settings: Settings) -> None:
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    zeros = paddle.nn.initializer.Constant(0)
    with paddle.utils.unique_name.guard():
        loss = paddle.static.create_parameter([dense_size], "float32", "dense", default_initializer=zeros).sum()
        for index, width in enumerate(widths):
            ids = paddle.static.data(f"ids{index}", [None, 1], "int64")
            attributes = paddle.ParamAttr(sparse_name(index), initializer=zeros)
            loss += paddle.static.nn.sparse_embedding(ids, [1, width], param_attr=attributes).sum()
            _describe_sparse_table(strategy.strategy.downpour_table_param.add(), sparse_name(index), settings)
        fleet.distributed_optimizer(paddle.optimizer.SGD(1.0), strategy).minimize(loss)


def _describe_sparse_table(table: Any, name: str, settings: Settings) -> None:
    """Left to itself, fleet uses Adam, and clips weights at 10."""
    table.table_name = name
    table.shard_num = SHARDS
    table.accessor.ctr_accessor_param.zero_init = False
    for rule in (table.accessor.embed_sgd_param, table.accessor.embedx_sgd_param):
        is_adam = settings.optimizer == "adam"
        rule.name, numbers = ("SparseAdamSGDRule", rule.adam) if is_adam else ("SparseNaiveSGDRule", rule.naive)
        numbers.learning_rate = settings.learning_rate
        numbers.initial_range = EMBEDDING_RANGE
        numbers.weight_bounds.extend([-1e30, 1e30])


def lone_operator(kind: str, inputs: Mapping[str, str], outputs: Mapping[str, str], **attributes: object) -> Any:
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
