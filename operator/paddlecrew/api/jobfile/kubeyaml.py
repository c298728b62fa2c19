"""YAML and JSON as kubectl reads them, within limits of size and depth."""

import bisect
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

# The API server takes requests of up to 3 MiB.
MAX_BYTES = 3 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"holds more than {MAX_VALUES} values"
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
_PATTERNS = {_YAML + tag: re.compile(rf"({pattern})\Z") for tag, pattern in _PLAIN_VALUES.items()}
_OTHER_TAGS = {_YAML + tag for tag in ("str", "seq", "map")}
_LONGEST_NUMBER = 1000
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
# Text from a web page or a word processor brings these along.
_WIDE = "\xa0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_UNSEEN = "\u200b\u200e\u200f\u2060\ufeff"
_AS_SEEN = str.maketrans(_WIDE, " " * len(_WIDE), _UNSEEN)


class _Loader(yaml.CSafeLoader):
    bool_values = yaml.CSafeLoader.bool_values | {"y": True, "n": False}

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """YAML lets a key win over a merged one, but kubectl takes whichever comes last."""
        for at, (key, value) in enumerate(node.value):
            if key.tag == _YAML + "merge":
                super().flatten_mapping(merged := yaml.MappingNode(node.tag, [(key, value)]))
                if both := {name.value for name, _ in node.value[:at]} & {name.value for name, _ in merged.value}:
                    refuse(key, f"kubectl would let << replace the {min(both)} above it; put << first")
        super().flatten_mapping(node)


def _construct_number(loader: Any, node: yaml.ScalarNode) -> float:
    # kubectl goes through JSON, where 2.0 is an integer.
    number: float = loader.construct_yaml_float(node)
    return int(number) if number.is_integer() else number


_Loader.yaml_implicit_resolvers = {None: list(_PATTERNS.items())}
_Loader.add_constructor(_YAML + "float", _construct_number)


def refuse(place: yaml.Node | yaml.Event, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)  # type: ignore[arg-type]


def compose(content: bytes) -> list[yaml.Node]:
    """A node for each document. Raises YAMLError, or ValueError for a broken string in JSON."""
    if _JSON.match(content):
        content = re.sub(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', _requote, content)
    _refuse_odd_spaces(content)
    # libyaml builds nodes by recursion with no limit, so its events are counted first.
    for _ in _events(content):
        pass
    return list(yaml.compose_all(content, _Loader))


def _events(content: bytes | str) -> Iterator[yaml.Event]:
    depth = values = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if depth > MAX_DEPTH or values > MAX_VALUES:
            refuse(event, _TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)
        yield event


def _refuse_odd_spaces(content: bytes) -> None:
    """YAML takes them for letters. One is a mistake if the file would be built otherwise with what the eye sees."""
    text = content.decode(json.detect_encoding(content), "replace")
    if not (places := [odd.start() for odd in re.finditer(f"[{_WIDE}{_UNSEEN}]", text)]):
        return
    written, seen = _outline(text), _outline(text.translate(_AS_SEEN))
    if written == seen or (seen[-1] is None and written[-1] is not None):
        return

    def matters(place: int) -> bool:
        return _outline(text[: place + 1] + text[place + 1 :].translate(_AS_SEEN)) != seen

    place = places[bisect.bisect_left(places, True, key=matters)]
    line, odd = len(re.findall(r"\r\n?|\n", text[:place])), text[place]
    advice = "type a plain space in its place" if odd.isspace() else "remove it"
    raise yaml.MarkedYAMLError(
        problem=f"has a {unicodedata.name(odd).lower()} (U+{ord(odd):04X}), which YAML takes for a letter; {advice}",
        problem_mark=yaml.Mark("", place, line, 0, None, 0),
    )


def _outline(text: str) -> list[tuple[type, str] | None]:
    """Ends with None if the text is not YAML."""
    outline: list[tuple[type, str] | None] = []
    try:
        for event in _events(text):
            outline.append((type(event), getattr(event, "value", "").translate(_AS_SEEN)))
    except yaml.YAMLError:
        outline.append(None)
    return outline


def construct(root: yaml.Node) -> Any:
    """Plain data. Refuses repeated keys, and aliases that expand beyond the limits."""
    pending, values, size = [(root, 0)], 1, 0
    while pending:
        node, depth = pending.pop()
        if node.tag not in _OTHER_TAGS and not _fits_its_tag(node):
            refuse(node, f"cannot be read as {node.tag.removeprefix(_YAML)}; write it as text, in quotes")
        if isinstance(node, yaml.ScalarNode):
            size += len(node.value)
        else:
            children = node.value if isinstance(node, yaml.SequenceNode) else _keys_and_values(node)
            pending += [(child, depth + 1) for child in children]
            values += len(children)
        if depth > MAX_DEPTH:
            refuse(node, _TOO_DEEP)
        if values > MAX_VALUES or size > MAX_BYTES:
            too_large = f"is larger than {MAX_BYTES // 2**20} MiB"
            refuse(root, f"{_TOO_MANY if values > MAX_VALUES else too_large} once its aliases are expanded")
    return _Loader("").construct_document(root)


def _requote(string: re.Match[bytes]) -> bytes:
    """libyaml refuses JSON's surrogate pairs, and takes some raw characters for line ends."""
    if string[0].isascii() and b"\\u" not in string[0]:
        return string[0]
    return b'"%s"' % json.loads(string[0]).encode("unicode_escape").replace(b'"', b'\\"')


def _fits_its_tag(node: yaml.Node) -> bool:
    is_short = isinstance(node, yaml.ScalarNode) and len(node.value) <= _LONGEST_NUMBER
    return is_short and node.tag in _PATTERNS and bool(_PATTERNS[node.tag].match(node.value))


def _keys_and_values(mapping: yaml.Node) -> list[yaml.Node]:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            refuse(key, "text with braces needs quotes")
        if key.value in seen:
            refuse(key, f"{key.value} is given twice" + "; write <<: [*first, *second]" * (key.value == "<<"))
        seen.add(key.value)
    return [node for pair in mapping.value for node in pair]
