"""Merges pod templates as kubectl's strategic merge does."""

import re
from typing import Any

from paddlecrew.api.model import Json, SpecError

# Other lists, such as tolerations, are replaced whole.
_LIST_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}
# An item of these has one source, so a new one replaces the old.
_REPLACED_ITEMS = ("env", "volumes")
# What stays when its list is replaced. Without it the agent could not start, or the output would miss the volume.
_OUR_VOLUMES = r"data|dataset-\d+|paddlecrew-.+"
_NEEDED_NAMES = {
    "containers": "main",
    "env": "PADDLECREW_AGENT_.+|DATA_DIR|OUTPUT_DIR",
    "volumes": _OUR_VOLUMES,
    "volumeMounts": _OUR_VOLUMES,
}
_PATCH, _RETAIN, _ORDER, _DROP = "$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"


def merge(base: Json, patch: Json, path: str) -> Json:
    """Changes neither argument. `path` is where the patch stands in the job, for errors."""
    if (action := _action(patch, path)) == "delete":
        return {}
    merged = {} if action == "replace" else dict(base)
    directives = {name: value for name, value in patch.items() if str(name).startswith("$")}
    fields = {name: value for name, value in patch.items() if name not in directives}
    for name, value in fields.items():
        here, old = f"{path}.{name}", merged.get(name)
        if value is None:
            merged.pop(name, None)
        elif isinstance(old, dict) and not isinstance(value, dict):
            raise SpecError(f"{here}: must be a mapping of fields")
        elif isinstance(old, list) and not isinstance(value, list):
            raise SpecError(f"{here}: must be a list")
        elif isinstance(value, dict):
            merged[name] = merge(old if isinstance(old, dict) else {}, value, here)
        elif isinstance(value, list):
            merged[name] = _merge_list(old if isinstance(old, list) else [], value, name, here)
        else:
            merged[name] = value
    for name, value in directives.items():
        if name != _PATCH:
            merged = _obey(name, value, merged, fields, f"{path}.{name}")
    return merged


def _action(patch: Any, path: str) -> str | None:
    action = patch.get(_PATCH) if isinstance(patch, dict) else None
    if action not in (None, "merge", "replace", "delete"):
        raise SpecError(f"{path}.{_PATCH}: must be replace or delete")
    return action


def _merge_list(base: list[Any], patch: list[Any], name: str, path: str) -> list[Any]:
    markers = [{_PATCH: "replace"}, {_PATCH: "merge"}]
    items = {f"{path}[{index}]": item for index, item in enumerate(patch) if item not in markers}
    if name not in _LIST_KEYS:
        if place := next((place for place, item in items.items() if _action(item, place) == "delete"), None):
            raise SpecError(f"{place}: {name} is replaced as a whole; list the items that are to stay")
        return [merge({}, item, place) if isinstance(item, dict) else item for place, item in items.items()]
    if markers[0] in patch:
        needed = _NEEDED_NAMES.get(name)
        base = [item for item in base if needed and re.fullmatch(needed, str(item.get("name")))]
    key = _LIST_KEYS[name]
    merged = {item[key]: item for item in base}
    # As in kubectl, deletions come first wherever they stand.
    for place, item in sorted(items.items(), key=lambda each: _action(each[1], each[0]) != "delete"):
        identity = _identity(item, key, place)
        if item.get(_PATCH) == "delete":
            merged.pop(identity, None)
        else:
            merged[identity] = merge({} if name in _REPLACED_ITEMS else merged.get(identity, {}), item, place)
    return list(merged.values())


def _identity(item: Any, key: str, path: str) -> str | int:
    if not isinstance(item, dict) or not isinstance(identity := item.get(key), str | int):
        raise SpecError(f"{path}.{key}: is required")
    return identity


def _obey(directive: str, values: Any, merged: Json, fields: Json, path: str) -> Json:
    """`fields` are those that stand beside the directive in the patch."""
    verb, _, name = directive.partition("/")
    if directive != _RETAIN and not (name and verb in (_ORDER, _DROP)):
        raise SpecError(f"{path}: unknown directive; there are {_PATCH}, {_RETAIN}, {_ORDER}/LIST and {_DROP}/LIST")
    if not isinstance(values, list):
        raise SpecError(f"{path}: must be a list")
    if verb == _RETAIN:
        if unlisted := [field for field, value in fields.items() if value is not None and field not in values]:
            raise SpecError(f"{path}: must list {unlisted[0]}, which is set beside it")
        return {field: value for field, value in merged.items() if field in values}
    if not isinstance(items := merged.get(name), list):
        return merged
    if verb == _DROP:
        return merged | {name: [item for item in items if item not in values]}
    return merged | {name: _ordered(items, values, _LIST_KEYS.get(name), path)}


def _ordered(items: list[Any], order: list[Any], key: str | None, path: str) -> list[Any]:
    """The items that are named change places among themselves."""

    def identities(of: list[Any]) -> list[Any]:
        return [_identity(item, key, f"{path}[{index}]") for index, item in enumerate(of)] if key else of

    wanted, present = identities(order), identities(items)
    named = iter(sorted((wanted.index(each), at) for at, each in enumerate(present) if each in wanted))
    return [items[next(named)[1]] if each in wanted else item for item, each in zip(items, present, strict=True)]
