"""A recipe's scores as bytes, for the way to rank 0. Reading them imports nothing and runs no code that they name.

They are a JSON tree, followed by the contents of its arrays. In the tree every value but a plain number, text or list
is an object whose one key tells its kind.
"""

import dataclasses
import enum
import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import PosixPath
from types import SimpleNamespace
from typing import Any

import numpy as np

from paddlecrew_trainer.errors import TrainerError

_NPY: Any = np.lib.format
_FACTORIES = {None: None} | {kind.__name__: kind for kind in (int, float, str, list, set, dict, Counter)}

_KINDS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    **{kind: (list, kind) for kind in (tuple, set, frozenset, deque)},
    **{kind: (lambda value: _pairs(value), kind) for kind in (dict, OrderedDict)},
    **{kind: (lambda value: np.frombuffer(value, np.uint8), kind) for kind in (bytes, bytearray)},
    **{kind: (str, kind) for kind in (complex, Decimal, Fraction, PosixPath)},
    Counter: (dict, Counter),
    defaultdict: (
        lambda value: [_factory_name(value.default_factory), dict(value)],
        lambda parts: defaultdict(_FACTORIES[parts[0]], parts[1]),
    ),
    range: (lambda value: [value.start, value.stop, value.step], lambda parts: range(*parts)),
    SimpleNamespace: (vars, lambda fields: SimpleNamespace(**fields)),
}
"""For each, how to take it apart into simpler values, and how to put it together."""
_BY_NAME = {kind.__name__: build for kind, (_, build) in _KINDS.items()}


def encode(value: Any) -> bytes:
    """Raises TypeError for what cannot travel."""
    contents = bytearray()

    def tree(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [tree(each) for each in value]
        if kind in _KINDS:
            return {kind.__name__: tree(_KINDS[kind][0](value))}
        if kind is np.ndarray and value.dtype == object:
            return {"objects": tree([list(value.shape), value.ravel().tolist()])}
        if kind is np.ndarray and not value.dtype.hasobject:
            start = len(contents)
            contents.extend(value.tobytes())
            return {"array": [tree(_NPY.dtype_to_descr(value.dtype)), value.shape, start]}
        if isinstance(value, np.generic):
            return {"scalar": tree(np.asarray(value))}
        if "paddle" in sys.modules and isinstance(value, sys.modules["paddle"].Tensor):
            return {"tensor": tree(value.numpy())}
        if _find_record(kind.__module__, kind.__qualname__) is kind:
            return {"record": [kind.__module__, kind.__qualname__, tree(_fields(value))]}
        raise _unsupported(kind.__qualname__)

    return json.dumps(tree(value)).encode() + b"\n" + contents


def decode(content: bytes) -> Any:
    text, _, contents = content.partition(b"\n")

    def build(node: dict[str, Any]) -> Any:
        ((kind, parts),) = node.items()
        match kind:
            case "array":  # NumPy makes no array of objects from a buffer.
                dtype, shape = _NPY.descr_to_dtype(parts[0]), parts[1]
                return np.frombuffer(contents, dtype, int(np.prod(shape)), parts[2]).reshape(shape).copy()
            case "objects":
                return np.fromiter(parts[1], object).reshape(parts[0])
            case "scalar":
                return parts[()]
            case "tensor":
                return sys.modules["paddle"].to_tensor(parts)
            case "record":
                return _record(*parts)
        return _BY_NAME[kind](parts)

    try:
        return json.loads(text, object_hook=build)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise TrainerError("UnsupportedScore", f"rank 0 cannot read the scores of another rank: {error}") from None


def _pairs(mapping: dict[Any, Any]) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _factory_name(factory: object) -> str | None:
    for name, known in _FACTORIES.items():
        if known is factory:
            return name
    raise _unsupported(f"defaultdict of {getattr(factory, '__name__', factory)}")


def _find_record(module: str, name: str) -> Any:
    """A named tuple, dataclass or enum that this process has already defined, else None."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type) or hasattr(found, "__del__"):
        return None
    is_named_tuple = issubclass(found, tuple) and hasattr(found, "_fields")
    return found if is_named_tuple or dataclasses.is_dataclass(found) or issubclass(found, enum.Enum) else None


def _fields(record: Any) -> Any:
    if isinstance(record, enum.Enum):
        return record.name
    if isinstance(record, tuple):
        return list(record)
    declared = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return declared | getattr(record, "__dict__", {})


def _record(module: str, name: str, fields: Any) -> Any:
    """Made without calling the class, whose code a peer could otherwise run with arguments of its choice."""
    if (kind := _find_record(module, name)) is None:
        raise LookupError(f"{module}.{name} is not a named tuple, dataclass or enum that it has imported")
    if issubclass(kind, enum.Enum):
        return kind.__members__[fields]
    if issubclass(kind, tuple):
        return tuple.__new__(kind, fields)
    record = object.__new__(kind)
    for field, value in fields.items():
        if field in getattr(kind, "__slots__", ()) or not hasattr(record, "__dict__"):
            if field not in kind.__dataclass_fields__:
                raise LookupError(f"{name} has no field {field}")
            object.__setattr__(record, field, value)
        else:
            record.__dict__[field] = value
    return record


def _unsupported(kind: str) -> TypeError:
    return TypeError(
        f"the recipe's score holds a {kind}, which cannot be sent to rank 0; return numbers, texts, NumPy arrays and "
        "containers of them, or a named tuple or dataclass that is defined at the top of a module"
    )
