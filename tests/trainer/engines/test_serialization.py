import enum
import json
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from paddlecrew_trainer.engines.serialization import decode, encode
from paddlecrew_trainer.errors import TrainerError


class Pair(NamedTuple):
    left: object
    right: object


class Side(enum.IntEnum):
    LEFT = 1


@dataclass(frozen=True, slots=True)
class Slim:
    value: object


@dataclass
class Derived:
    value: int

    def __post_init__(self):
        self.value *= 2


def test_plain_data_arrives_with_its_types():
    values = [
        *(None, True, 2**70, -0.0, float("nan"), 1j, "é\n\udc80", b"\n\xff", bytearray(b"a"), b""),
        *((), {1}, frozenset([2]), deque([1]), range(1, 9, 2), {(1, 2): {"array": []}}, OrderedDict(a=1)),
        *(Counter("aab"), defaultdict(list, a=[1]), SimpleNamespace(a=1), Decimal("0.1"), Fraction(1, 3), Path("a")),
        *(np.float32(0.1), np.float64(1), np.bool_(True), np.str_("a"), np.array(3), np.empty((0, 2), np.int16)),
        *(np.arange(6).reshape(2, 3).T, np.array(["a", "bc"]), np.array([[1], None], object)),
        np.ones(2, [("box", "f4", 4), ("crowd", "?")]),
        *(Pair(Side.LEFT, [Slim(np.ones(2))]), Derived(1)),
    ]
    assert [repr(each) for each in decode(encode(values))] == [repr(each) for each in values]


@pytest.mark.parametrize("value", [object(), print, Pair, defaultdict(lambda: 0), np.ma.array([1], mask=[1])])
def test_anything_else_is_refused_with_what_to_do(value):
    with pytest.raises(TypeError, match="cannot be sent to rank 0; return numbers"):
        encode([value])


@pytest.mark.parametrize(
    "tree",
    [
        {"record": ["builtins", "print", []]},
        {"record": ["builtins", "list", []]},
        {"record": ["this", "s", []]},
        {"array": ["|O", [1], 0]},
        {"array": ["<i8", [9], 0]},
        {"defaultdict": ["print", []]},
        {"print": []},
    ],
)
def test_nothing_that_a_message_names_is_imported_or_called(tree):
    with pytest.raises(TrainerError, match="cannot read the scores"):
        decode(json.dumps(tree).encode() + b"\n" + bytes(8))
    assert "this" not in sys.modules


def test_a_pickle_is_not_read():
    with pytest.raises(TrainerError, match="cannot read the scores"):
        decode(pickle.dumps([1]))


@pytest.mark.slow
def test_a_tensor_arrives_as_a_tensor():
    import paddle

    assert decode(encode(paddle.to_tensor([1, 2]))).numpy().tolist() == [1, 2]
