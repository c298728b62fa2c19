"""How the probe wraps a program's functions without breaking them, and this process's job and counters."""

from __future__ import annotations

import functools
import inspect
import json
import mmap
import os
import re
import sys
from typing import Any, Callable, TypeVar

from . import events, is_own
from .channel import COUNTERS_BYTES, JOB_FILE, JobInfo, counters_file
from .events import emit

T = TypeVar("T")


def _read_job() -> JobInfo:
    with open(os.path.join(events.folder(), JOB_FILE), encoding="ascii") as file:
        return JobInfo(**json.load(file))


job = _read_job()


def read_attempt() -> None:
    vars(job).update(vars(_read_job()))


class Counters:
    """They are private until `share`, and again in a forked child, which may be a mere data loader."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.values, self.shared = memoryview(bytearray(COUNTERS_BYTES)).cast("q"), False

    def share(self) -> None:
        if self.shared:
            return
        self.shared = True
        with open(counters_file(events.folder(), os.getpid()), "w+b", buffering=0) as file:
            file.write(self.values.tobytes())
            self.values = memoryview(mmap.mmap(file.fileno(), COUNTERS_BYTES)).cast("q")
        emit("counters")


counters = Counters()


def own_modules() -> list[str]:
    """The files of the modules that are the program's own, and not installed."""
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(os)]
    return [path for path in files if isinstance(path, str) and is_own(path)]


def warn(reason: str, message: str) -> None:
    """The message continues a sentence that begins with the rank."""
    emit("warning", reason=reason, message=message)


def guarded(function: Callable[..., T]) -> Callable[..., T | None]:
    """For all that the probe does of its own. A fault in it is reported, and the program goes on."""

    def run(*args: Any, **kwargs: Any) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            warn("ProbeFailed", f"goes on, but paddlecrew's probe failed in {function.__name__}: {error!r}")
            return None

    return run


def around(owner: Any, name: str, replacement: Callable[..., Any], *aliases: Any) -> None:
    """The replacement gets the usual function before its arguments."""
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(usual, *args, **kwargs)

    for holder in (owner, *aliases):
        setattr(holder, name, wrapper)


def arguments_of(function: Callable[..., Any], args: Any, kwargs: Any) -> inspect.BoundArguments:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound


def has_parameters(owner: Any, name: str, *parameters: str) -> bool:
    function = getattr(owner, name, None)
    return callable(function) and set(parameters) <= set(inspect.signature(function).parameters)


def is_between(version: object, first: tuple[int, ...], beyond: tuple[int, ...]) -> bool:
    return first <= tuple(map(int, re.findall(r"\d+", str(version))[:2])) < beyond


def warn_unknown_version(what: str, loss: str) -> None:
    warn("UnknownVersion", f"uses {what}, which this paddlecrew does not know, so it {loss}")
