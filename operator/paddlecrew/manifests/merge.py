"""Merges pod templates as kubectl's strategic merge does."""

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


def merge(base: Json, patch: Json, path: str) -> Json:
    """Changes neither argument. `path` is where the patch stands in the job, for errors."""
    merged = {} if patch.get("$patch") in ("replace", "delete") else dict(base)
    for name, value in patch.items():
        here, old = f"{path}.{name}", merged.get(name)
        if value is None or name == "$patch":
            merged.pop(name, None)
        elif isinstance(old, dict) and not isinstance(value, dict):
            raise SpecError(f"{here}: must be a mapping of fields")
        elif isinstance(old, list) and not isinstance(value, list):
            raise SpecError(f"{here}: must be a list")
        elif isinstance(value, dict):
            merged[name] = merge(old if isinstance(old, dict) else {}, value, here)
        elif name in _LIST_KEYS and isinstance(value, list):
            merged[name] = _merge_items(old if isinstance(old, list) else [], value, name, here)
        else:
            merged[name] = value
    return merged


def _merge_items(base: list[Json], patch: list[Any], name: str, path: str) -> list[Json]:
    key = _LIST_KEYS[name]
    merged = {item[key]: item for item in base}
    for index, item in enumerate(patch):
        if not isinstance(item, dict) or not isinstance(item.get(key), str | int):
            raise SpecError(f"{path}[{index}].{key}: is required")
        if item.get("$patch") == "delete":
            merged.pop(item[key], None)
        else:
            old = {} if name in _REPLACED_ITEMS else merged.get(item[key], {})
            merged[item[key]] = merge(old, item, f"{path}[{index}]")
    return list(merged.values())
