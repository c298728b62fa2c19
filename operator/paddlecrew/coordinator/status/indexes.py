"""Sets of numbers as Kubernetes' Indexed Jobs write them: 0-2,5."""

from collections.abc import Iterable
from itertools import groupby

from paddlecrew.api.spec import JobSpec
from paddlecrew.api.status import JobStatus

_LONGEST = 2000


def format_indexes(indexes: Iterable[int]) -> str:
    return format_in_order(sorted(indexes))


def format_in_order(indexes: Iterable[int]) -> str:
    runs = ([index for _, index in run] for _, run in groupby(enumerate(indexes), lambda at: at[1] - at[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def abridge_indexes(indexes: Iterable[int]) -> str:
    text = format_indexes(indexes)
    return text if len(text) <= _LONGEST else text[:_LONGEST].rpartition(",")[0] + ",..."


def parse_indexes(text: str) -> list[int]:
    bounds = (part.split("-") for part in text.split(",") if part not in ("", "..."))
    return [index for ends in bounds for index in range(int(ends[0]), int(ends[-1]) + 1)]


def places_of(spec: JobSpec, status: JobStatus) -> list[int]:
    """The indexes of the trainer pods that the spec asks for, in the order of their ranks. Any others are spares."""
    size = spec.trainer.replicas
    return list(dict.fromkeys([*parse_indexes(status.gang.places or ""), *range(size)]))[:size]
