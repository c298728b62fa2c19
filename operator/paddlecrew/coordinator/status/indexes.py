"""Sets of numbers as Kubernetes' Indexed Jobs write them: 0-2,5."""

from collections.abc import Iterable
from itertools import groupby

_LONGEST = 2000


def format_indexes(indexes: Iterable[int]) -> str:
    runs = ([index for _, index in run] for _, run in groupby(enumerate(sorted(indexes)), lambda at: at[1] - at[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def abridge_indexes(indexes: Iterable[int]) -> str:
    text = format_indexes(indexes)
    return text if len(text) <= _LONGEST else text[:_LONGEST].rpartition(",")[0] + ",..."


def parse_indexes(text: str) -> list[int]:
    bounds = (part.split("-") for part in text.split(",") if part not in ("", "..."))
    return [index for ends in bounds for index in range(int(ends[0]), int(ends[-1]) + 1)]
