"""Prints the API reference. `make crds` stores it."""

import json
from collections.abc import Iterator

from ..model import Json
from ..schema import job_schema
from ..spec import LIVE_FIELDS


def _kind(field: Json) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        kind, comma, bounds = _kind(field["items"]).partition(",")
        return f"list of {kind}s{comma}{bounds}"
    if "additionalProperties" in field:
        return f"map of {_kind(field['additionalProperties'])}s"
    if field.get("type") == "integer" and field.get("maximum", 2**31) < 2**31 - 1:
        return f"integer, {field['minimum']} to {field['maximum']}"
    return "time" if field.get("format") == "date-time" else str(field.get("type", "quantity"))


def _rows(parent: Json, prefix: str, shown: list[tuple[str, Json]]) -> Iterator[str]:
    for name, field in parent["properties"].items():
        path = prefix + name
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        default = "required" if name in parent.get("required", ()) else default
        text = field["description"].replace("<", "&lt;")
        inner = field.get("items", field)
        twin = next((first for first, fields in shown if fields == inner.get("properties")), None)
        if twin:
            text += f" Its fields are those of `{twin}`."
        yield f"| `{path}` | {_kind(field)} | {default} | {text} |"
        if "properties" in inner and not twin:
            shown.append((path, inner["properties"]))
            yield from _rows(inner, f"{path}[]." if "items" in field else f"{path}.", shown)


def reference_text() -> str:
    lines = [
        "# TrainingJob reference",
        "",
        "<!-- Generated from operator/paddlecrew/api by `make crds`. -->",
        "",
        "`paddlecrew.io/v1`, namespaced, short name `tj`. The name is a DNS label, and the job's labels are copied",
        "to its pods. `kubectl explain tj.spec` prints the same text.",
        "",
        f"These may change at any time: {', '.join(f'`{path}`' for path in LIVE_FIELDS)}.",
        "The other fields change only while the job is suspended.",
    ]
    for part in ("spec", "status"):
        lines += ["", f"## {part}", "", "| Field | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
        lines += _rows(job_schema()["properties"][part], "", [])
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference_text(), end="")
