"""The models as a structural schema: the form of OpenAPI that a CRD takes."""

from functools import cache

from .job import TrainingJob
from .model import Json


@cache
def job_schema() -> Json:
    generated = TrainingJob.model_json_schema()
    schema = _structural(generated, generated["$defs"])
    # The API server owns these three, and allows little to be said about them.
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    schema["required"] = ["spec"]
    _drop_defaults(schema["properties"]["status"])
    return schema


def _structural(node: Json, definitions: Json) -> Json:
    node = {key: value for key, value in node.items() if key not in ("title", "$defs") and value is not None}
    if "anyOf" in node:
        (present,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
        return _structural(present | node, definitions)
    if "$ref" in node:
        return _structural(definitions[node.pop("$ref").rpartition("/")[2]] | node, definitions)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "properties" in node:
        node.pop("additionalProperties", None)
        node["properties"] = {name: _structural(child, definitions) for name, child in node["properties"].items()}
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _structural(node[key], definitions)
    return node


def _drop_defaults(node: Json) -> None:
    node.pop("default", None)
    for child in node.get("properties", {}).values():
        _drop_defaults(child)
    if "items" in node:
        _drop_defaults(node["items"])
