"""Changes to a job by path, such as trainer.memory, args[1], env.LR or metadata.labels.team."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from paddlecrew.api.jobfile.kubeyaml import MAX_DEPTH
from paddlecrew.api.jobfile.reader import read_value
from paddlecrew.api.schema import job_schema
from paddlecrew.client.errors import InvalidError
from paddlecrew.kube.api import Json

Changes = Mapping[str, Any]
_Path = list[str | int]

# What follows these is one name, dots and all.
_WHOLE_NAMES = re.compile(r"(spec\.env|(?:.*\.)?metadata\.(?:labels|annotations))\.(.+)", re.DOTALL)
_PART = re.compile(r"((?:[^.\[\]\\]|\\.)+)((?:\[\d{1,9}\])*)(?:\.(?=.)|$)", re.DOTALL)


def changed(document: Json, changes: Changes) -> Json:
    """A value of None removes the field."""
    document = copy.deepcopy(document)
    for key, value in changes.items():
        path = _path(key)
        if _is_variable(path):
            path, value = path[:2], _with_variable(document, str(path[2]), value)
        _put(document, path, copy.deepcopy(value), key)
    return document


def parse_change(setting: str) -> tuple[str, Any]:
    """Reads PATH=VALUE. Where the field is text, so is the value; elsewhere it is YAML."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InvalidError(f"{setting!r} has no value; write PATH=VALUE, as in trainer.memory=64Gi")
    path, schema = _path(key), job_schema()
    for part in path:
        schema = schema.get("items", {}) if isinstance(part, int) else schema.get("properties", {}).get(part, {})
    if text != "null" and (schema.get("type") == "string" or _WHOLE_NAMES.fullmatch(_rooted(key))):
        return key, text
    try:
        return key, read_value(text)
    except ValueError as error:
        raise InvalidError(f"{key}: {error}") from None


def _rooted(key: str) -> str:
    return key if key.startswith(("spec.", "metadata.")) else f"spec.{key}"


def _path(key: str) -> _Path:
    whole = _WHOLE_NAMES.fullmatch(_rooted(key))
    text, at = whole[1] if whole else _rooted(key), 0
    path: _Path = []
    while at < len(text):
        if not (part := _PART.match(text, at)) or len(path) > MAX_DEPTH:
            raise InvalidError(f"{key!r} is no path of a field, such as trainer.memory or args[1]")
        path += [re.sub(r"\\(.)", r"\1", part[1]), *map(int, re.findall(r"\d+", part[2]))]
        at = part.end()
    return [*path, whole[2]] if whole else path


def _is_variable(path: _Path) -> bool:
    return path[:2] == ["spec", "env"] and len(path) == 3 and isinstance(path[2], str)


def _with_variable(document: Json, name: str, value: Any) -> Any:
    """It keeps its place, as later variables may refer to it."""
    spec = document.get("spec")
    variables = (spec.get("env") if isinstance(spec, dict) else None) or []
    if not isinstance(variables, list) or not all(isinstance(each, dict) for each in variables):
        raise InvalidError("spec.env: must be a list, such as [{name: LR, value: '0.2'}]")
    if value is None:
        return [each for each in variables if each.get("name") != name]
    entry = {"name": name, "value": str(value)}
    replaced = [entry if each.get("name") == name else each for each in variables]
    return replaced if entry in replaced else [*replaced, entry]


def _put(node: Any, path: _Path, value: Any, key: str) -> None:
    part: Any = path[0]
    rest = path[1:]
    holder: Any = list if isinstance(part, int) else dict
    if not isinstance(node, holder):
        raise InvalidError(f"{key}: what holds {part} is no {'list' if holder is list else 'mapping of fields'}")
    if isinstance(part, int) and part > len(node):
        raise InvalidError(f"{key}: the list has only {len(node)} items")
    exists = part < len(node) if isinstance(part, int) else part in node
    if value is None and not (rest and exists and node[part] is not None):
        if exists:
            del node[part]
        return
    if isinstance(part, int) and not exists:
        node.append(None)
    if not rest:
        node[part] = value
        return
    if not exists or node[part] is None:
        node[part] = [] if isinstance(rest[0], int) else {}
    _put(node[part], rest, value, key)
