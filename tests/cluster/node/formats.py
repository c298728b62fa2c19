"""Kubernetes' ways of writing times and quantities."""

import re
import time
from datetime import UTC, datetime
from fractions import Fraction

UNITS = {
    **{unit: Fraction(1000) ** power for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def micro_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def quantity(text: str) -> Fraction:
    number, unit = re.split(r"(?<=\d)(?=[A-Za-z]*$)", text)
    return Fraction(number) * UNITS[unit]
