"""Reads a job file as kubectl would, and points at the line of each mistake."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml

from .checks import FieldPath, InvalidJobError, check_job
from .job import KIND, TrainingJob
from .model import Json

# The API server takes requests of up to 3 MiB.
MAX_BYTES = 3 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000

_T = TypeVar("_T")

_YAML = "tag:yaml.org,2002:"
_NUMBER = r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?"
# What kubectl reads into unquoted text. PyYAML differs on y, n, 1e-3, 12:30, dates and =.
_PLAIN_VALUES = {
    "null": "~|null|Null|NULL|",
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": "[-+]?(0b[01][01_]*|0x[0-9a-fA-F][0-9a-fA-F_]*|0[0-7_]*|[1-9][0-9_]*)",
    "float": _NUMBER,
    "merge": "<<",
}


class JobFileError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    bool_values = yaml.SafeLoader.bool_values | {"y": True, "n": False}


def _construct_number(loader: _Loader, node: yaml.ScalarNode) -> float:
    # kubectl goes through JSON, where 2.0 is an integer.
    number = loader.construct_yaml_float(node)
    return int(number) if number.is_integer() else number


_Loader.yaml_implicit_resolvers = {
    None: [(_YAML + tag, re.compile(rf"({pattern})\Z")) for tag, pattern in _PLAIN_VALUES.items()]
}
_Loader.add_constructor(_YAML + "float", _construct_number)


def read_job(path: Path) -> TrainingJob:
    """Returns the file's one TrainingJob. Documents of other kinds, such as a claim, are passed over."""
    return _read(path, check_job)


def read_document(path: Path) -> Json:
    """The same job as plain data, and not yet checked."""
    return _read(path, dict)


def read_value(text: str) -> object:
    """One value as it would be read in a job file. Raises ValueError."""
    try:
        node = yaml.compose(text, _Loader)
        if node:
            _check_shape(node)
        return node and _Loader("").construct_document(node)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"is not YAML: {getattr(error, 'problem', 'it is nested too deep')}") from None


def _read(path: Path, convert: Callable[[Json], _T]) -> _T:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise JobFileError(f"{path}: is larger than the {MAX_BYTES // 2**20} MiB that a cluster accepts")
        node = _only_job(path, content)
        _check_shape(node)
        return convert(_Loader("").construct_document(node))
    except OSError as error:
        raise JobFileError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise JobFileError(f"{path}:{line}: {' '.join(filter(None, [error.problem, error.context]))}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise JobFileError(f"{path}: is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise JobFileError(f"{path}: is nested more than {MAX_DEPTH} deep") from None
    except InvalidJobError as error:
        found = sorted((_line(node, problem.path), str(problem)) for problem in error.problems)
        raise JobFileError("\n".join(f"{path}:{line}: {text}" for line, text in found)) from None


def locate(path: Path, message: str) -> str:
    """Puts the file and line before a message that starts with a field of a job that read_job accepted."""
    field = [int(part) if part.isdigit() else part for part in re.findall(r"\w+", message.partition(":")[0])]
    if not path.is_file():  # A pipe cannot be read twice.
        return f"{path}: {message}"
    node = _only_job(path, path.read_bytes())
    return f"{path}:{_line(node, tuple(field))}: {message}"


def _as_yaml(content: bytes) -> bytes:
    """kubectl takes JSON too. PyYAML would trip over its tabs, and misread its surrogate pairs."""
    try:
        json.loads(content.decode())
    except ValueError:
        return content

    def requote(string: re.Match[bytes]) -> bytes:
        return b'"%s"' % json.loads(string[0]).encode("unicode_escape").replace(b'"', b'\\"')

    return re.sub(rb'"(?:[^"\\]|\\.)*+"', requote, content).replace(b"\t", b" ")


def _only_job(path: Path, content: bytes) -> yaml.Node:
    documents = yaml.compose_all(_as_yaml(content), _Loader)
    mappings = [node for node in documents if isinstance(node, yaml.MappingNode)]
    jobs = [node for node in mappings if any((key.value, value.value) == ("kind", KIND) for key, value in node.value)]
    if len(jobs) == 1 or len(mappings) == 1:
        return (jobs or mappings)[0]
    raise JobFileError(f"{path}: must hold one {KIND}, but holds {len(jobs)}")


def _check_shape(root: yaml.Node) -> None:
    """Refuses repeated keys, and aliases that expand without bound."""
    pending = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"is nested more than {MAX_DEPTH} deep", problem_mark=node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise yaml.MarkedYAMLError(problem="text with braces needs quotes", problem_mark=key.start_mark)
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
                pending.append((value, depth + 1))
    raise yaml.MarkedYAMLError(problem=f"holds more than {MAX_VALUES} values", problem_mark=root.start_mark)


def _line(node: yaml.Node, path: FieldPath) -> int:
    """The line of the field or, if it is missing, of its nearest parent."""
    mark = node.start_mark
    for part in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == part]):
            key, node = found[-1]
            mark = key.start_mark
        else:
            break
    return int(mark.line) + 1
