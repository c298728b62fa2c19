"""The kinds of single values that a spec holds: names, paths and quantities."""

import re
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from .model import Rule

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_UNITS = {
    "m": 0.001,
    **{unit: 1000.0**power for power, unit in enumerate("kMGTP", 1)},
    **{f"{unit}i": 1024.0**power for power, unit in enumerate("KMGTP", 1)},
}
_QUANTITY = rf"(?P<number>([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[0-9]+)?)(?P<unit>{'|'.join(_UNITS)})?"
_LARGEST = 10**15
# The context of a validation that stands in for the API server's.
NEW_JOB = "new job"

DNS_LABEL = f"^{_LABEL}$"
# Linux passes no longer string to a program.
Text = Annotated[str, Field(max_length=131_071)]
ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]
ResourceName = Annotated[str, Field(max_length=317, pattern=r"^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*$")]
VolumePath = Annotated[
    str,
    Field(min_length=1, max_length=1024),
    Rule("!self.matches('^/|(^|/)[.][.](/|$)')", "must be relative to the volume, without a leading / or .."),
]
MountPath = Annotated[
    str,
    Field(max_length=256),
    Rule("self.matches('^/[^/]')", "must be an absolute path, such as /data"),
]


def _quantity(pattern: str, minimum: int, maximum: int, example: str) -> tuple[Any, ...]:
    def check(value: object, info: ValidationInfo) -> object:
        # A stored job must open even if it was accepted within wider bounds.
        form, most = (pattern, maximum) if info.context == NEW_JOB else (_QUANTITY, _LARGEST)
        if isinstance(value, str) and re.fullmatch(form, value):
            return value
        if isinstance(value, int | float) and not isinstance(value, bool) and minimum <= value <= most:
            return value
        raise ValueError(f"must be {example}")

    # int-or-string would refuse 0.5, so the schema has no type and rules out the other kinds one by one.
    schema = {
        "x-kubernetes-preserve-unknown-fields": True,
        "pattern": pattern,
        "minimum": minimum,
        "maximum": maximum,
        "maxItems": 0,
        "maxProperties": 0,
        "not": {"enum": [True, False, [], {}]},
    }
    return PlainValidator(check), PlainSerializer(lambda value: value), WithJsonSchema(schema)


def _numbers(*forms: tuple[int, str]) -> str:
    """Each form is the most digits before the point, and the units that may follow."""
    return "|".join(rf"([0-9]{{1,{digits}}}(\.[0-9]{{0,20}})?|\.[0-9]{{1,20}})({units})" for digits, units in forms)


# No CEL rule can look into a value with no type, so the API server shows the pattern. Hence it starts with examples.
# It also bounds the amount, which the scheduler and the kubelet hold in 64 bits.
_CPU = _quantity(
    f"^(4|500m|{_numbers((6, 'm?'), (9, 'm'))})$",
    0,
    999_999,
    "a number of cores that a node can have, such as 4, 0.5 or 500m",
)
_SIZES = _numbers((3, "Ti?|e1[0-2]"), (6, "Gi?|e[7-9]"), (9, "Mi?|e[4-6]"), (12, "Ki|k|e[0-3]"))
# Kubernetes would read 512m as half a byte and 16 as sixteen bytes. Nobody means that.
_MEMORY = _quantity(
    f"^(512Mi|10Gi|10G|{_SIZES}|[0-9]{{7,15}})$",
    1_000_000,
    _LARGEST,
    "a size with a unit that a node can have, such as 512Mi or 10Gi",
)
Cpu = Annotated[int | float | str, _CPU[0], _CPU[1], _CPU[2]]
Memory = Annotated[int | float | str, _MEMORY[0], _MEMORY[1], _MEMORY[2]]


def amount(quantity: Cpu | Memory) -> float:
    """In cores or bytes, and always finite."""
    found = re.fullmatch(_QUANTITY, str(quantity))
    number, unit = (found["number"], found["unit"]) if found else (quantity, None)
    return min(float(number) * _UNITS.get(unit or "", 1), _LARGEST)


def millicores(cpu: Cpu) -> int:
    return round(amount(cpu) * 1000)
