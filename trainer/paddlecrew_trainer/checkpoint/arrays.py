"""A state as named arrays that are read and written one at a time, so that it is never in memory twice."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

State = Mapping[str, NDArray[Any]]


class LazyState(State):
    """It keeps no array."""

    def __init__(self, names: Iterable[str], read: Callable[[str], NDArray[Any]]) -> None:
        self._names, self._read = dict.fromkeys(names), read

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def section(state: State, prefix: str) -> State:
    names = [name.partition("/")[2] for name in state if name.startswith(f"{prefix}/")]
    return LazyState(names, lambda name: state[f"{prefix}/{name}"])


def write_npz(path: Path, state: State) -> None:
    """What np.savez writes, which would want all arrays at once."""
    with zipfile.ZipFile(path, "w") as archive:
        for name in state:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, state[name])
