"""A container's variables, and the downward API."""

import base64
import json
import math
import re
from collections.abc import Mapping

from tests.cluster.https import Json
from tests.cluster.node.api import Api
from tests.cluster.node.formats import quantity
from tests.cluster.node.node import CAPACITY


class ConfigError(Exception):
    """Something that a pod refers to is missing or unusable. The text is the kubelet's."""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$$` becomes `$`, and `$(NAME)` its value; an unknown name stays as written."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), text
    )


async def read_data(api: Api, namespace: str, kind: str, name: str, optional: bool, binary: bool) -> dict[str, bytes]:
    """The contents of a `configmap` or a `secret`."""
    found = await api.request("GET", f"/api/v1/namespaces/{namespace}/{kind}s/{name}", ignore=(404,))
    if not found and not optional:
        raise ConfigError(f'{kind} "{name}" not found')
    decode = base64.b64decode if kind == "secret" else str.encode
    data = {key: decode(value) for key, value in found.get("data", {}).items()}
    if binary:
        data |= {key: base64.b64decode(value) for key, value in found.get("binaryData", {}).items()}
    return data


def downward(source: Json, pod: Json, container: str = "") -> str:
    """The value of a `fieldRef` or a `resourceFieldRef`."""
    if reference := source.get("resourceFieldRef"):
        return _resource(reference, pod["spec"], reference.get("containerName") or container)
    path = source["fieldRef"]["fieldPath"]
    if keyed := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
        return str(pod["metadata"].get(keyed[1], {}).get(keyed[2], ""))
    section, name = path.split(".")
    value = pod[section].get(name.replace("IPs", "IP"), "")
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(value.items()))
    return str(value)


def _resource(reference: Json, spec: Json, name: str) -> str:
    container = next((c for c in spec.get("initContainers", []) + spec["containers"] if c["name"] == name), None)
    if not container:
        raise ConfigError(f"container {name} not found")
    kind, resource = reference["resource"].split(".", 1)
    unset = CAPACITY.get(resource, "0") if kind == "limits" else "0"
    amount = container.get("resources", {}).get(kind, {}).get(resource, unset)
    return str(math.ceil(quantity(amount) / (quantity(reference.get("divisor", "1")) or 1)))


async def variables(api: Api, pod: Json, container: Json, service_links: dict[str, str]) -> dict[str, str]:
    namespace = pod["metadata"]["namespace"]

    async def read(kind: str, reference: Json) -> dict[str, str]:
        data = await read_data(api, namespace, kind.lower(), reference["name"], bool(reference.get("optional")), False)
        return {key: value.decode(errors="surrogateescape") for key, value in data.items()}

    values = dict(service_links)
    for source in container.get("envFrom", []):
        kind, reference = (
            ("Secret", source["secretRef"]) if "secretRef" in source else ("ConfigMap", source["configMapRef"])
        )
        values |= {source.get("prefix", "") + key: value for key, value in (await read(kind, reference)).items()}
    for variable in container.get("env", []):
        name, source = variable["name"], variable.get("valueFrom")
        if not source:
            values[name] = expand(variable.get("value", ""), values)
        elif reference := source.get("secretKeyRef") or source.get("configMapKeyRef"):
            kind = "Secret" if "secretKeyRef" in source else "ConfigMap"
            data = await read(kind, reference)
            if reference["key"] in data:
                values[name] = data[reference["key"]]
            elif not reference.get("optional"):
                raise ConfigError(f"couldn't find key {reference['key']} in {kind} {namespace}/{reference['name']}")
        else:
            values[name] = downward(source, pod, container["name"])
    return values
