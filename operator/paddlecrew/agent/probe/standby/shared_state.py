"""State of the whole process. If both the program and an import change a part of it, their order matters."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# By the module that holds each part.
_PARTS: dict[str, Callable[[Any], object]] = {
    "random": lambda random: hash(random.getstate()[1]),
    "numpy.random": lambda random: (random.get_state()[1].tobytes(), random.get_state()[2:]),
    "torch.random": lambda random: random.get_rng_state().tolist(),
    "paddle.base.core": lambda core: core.default_cpu_generator().get_state().__getstate__(),
    "logging": lambda logging: (logging.root.level, logging.root.handlers[:], logging.getLoggerClass()),
    "multiprocessing": lambda multiprocessing: multiprocessing.get_start_method(allow_none=True),
    "_signal": lambda signal: [signal.getsignal(number) for number in range(1, 32)],
    "sys": lambda sys: (sys.excepthook, sys.getrecursionlimit()),
}


def shared_state() -> dict[str, object]:
    state = {}
    for name, read in _PARTS.items():
        try:
            state[name] = read(sys.modules[name])
        except Exception:  # It is not imported, or not whole yet.
            continue
    return state


def changed_parts(before: dict[str, object], after: dict[str, object]) -> list[str]:
    return [name for name in before.keys() & after.keys() if before[name] != after[name]]
