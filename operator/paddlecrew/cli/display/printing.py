"""Plain text for a terminal or a pipe: documents, tables and times."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from paddlecrew.kube.api import Json

_NUMBER_LIKE = re.compile(r"[-+]?(0[oOxXbB]\w+|[\d_.]+([eE][-+]?\d+)?)|[yYnN]")
_COMPACT_WIDTH = 100


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_document(document: Json, form: str) -> None:
    if form == "json":
        print(json.dumps(_tidy(document), indent=2))
    else:
        print_yaml([_tidy(document)])


def print_list(documents: Iterable[Json], form: str) -> None:
    print_document({"apiVersion": "v1", "kind": "List", "items": [_tidy(each) for each in documents]}, form)


def _tidy(document: Json) -> Json:
    """As kubectl prints it."""
    if "managedFields" not in document.get("metadata", {}):
        return document
    return document | {
        "metadata": {key: value for key, value in document["metadata"].items() if key != "managedFields"}
    }


def print_yaml(documents: Iterable[Json], *, compact: bool = False) -> None:
    """`compact` puts short lists and mappings on one line, as people write them."""
    import yaml

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: Any, value: str) -> Any:
        # kubectl reads 1e-3 as a number and y as true, where PyYAML would leave them bare.
        style = "|" if "\n" in value else '"' if _NUMBER_LIKE.fullmatch(value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, '"' if not value.isascii() else style)

    def collection(dumper: Any, value: Any) -> Any:
        node = dumper.represent_dict(value) if isinstance(value, dict) else dumper.represent_list(value)
        items = list(value.values() if isinstance(value, dict) else value)
        is_flat = not any(isinstance(each, dict | list) or "\n" in str(each) for each in items)
        node.flow_style = is_flat and (len(str(value)) <= _COMPACT_WIDTH or all(type(each) is int for each in items))
        return node

    Dumper.add_representer(str, text)
    if compact:
        Dumper.add_representer(dict, collection)
        Dumper.add_representer(list, collection)
    print(yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=10**6), end="")


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def span(seconds: float) -> str:
    """In its two largest units, as in 3h20m."""
    left = max(0, round(seconds))
    for (large, size), (small, part) in ((("d", 86400), ("h", 3600)), (("h", 3600), ("m", 60)), (("m", 60), ("s", 1))):
        if left >= size:
            rest = left % size // part
            return f"{left // size}{large}" + (f"{rest}{small}" if rest and left < 10 * size else "")
    return f"{left}s"


def age(moment: datetime, until: datetime | None = None) -> str:
    return span(((until or datetime.now(timezone.utc)) - moment).total_seconds())
