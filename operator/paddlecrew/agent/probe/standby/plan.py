"""The file in which a rank notes its imports of installed packages. Every rank loads this, so it imports little."""

from __future__ import annotations

import marshal
import os
import sys

from .. import is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Mapping


class Step:
    """One import, with all that it imports in turn, and how the program had prepared for it."""

    def __init__(
        self,
        module: str,
        variables: dict[str, str | None],
        path: list[str],
        folder: str,
        arguments: list[str],
        touched: list[str],
        sources: dict[str, object],
    ) -> None:
        self.module, self.path, self.folder, self.arguments = module, path, folder, arguments
        # What the program has changed since the step before: variables, and parts of the shared state.
        self.variables, self.touched = variables, touched
        # The stamps of the program's own files that it has loaded since then.
        self.sources = sources


def sign(plan: str) -> None:
    """Tells the agent that this process has loaded our sitecustomize, so that a copy of it would stop to wait."""
    with open(plan + ".pid", "w") as file:
        file.write(str(os.getpid()))


def append(plan: str, step: Step) -> None:
    with open(plan, "ab", buffering=0) as file:
        file.write(marshal.dumps(vars(step)))


def steps_in(plan: str) -> Iterator[Step]:
    """Up to the first that has been ruled out. The last may be half written."""
    with open(plan + ".unfit", "a+") as file:
        file.seek(0)
        unfit = file.read().split()
    with open(plan, "rb") as records:
        while True:
            try:
                step = Step(**marshal.load(records))
            except EOFError:
                return
            if step.module in unfit:
                return
            yield step


def rule_out(plan: str, module: str) -> None:
    """For as long as the pod lives. Later imports may build on this one, so they are left to the program too."""
    with open(plan + ".unfit", "a") as file:
        file.write(module + "\n")


def stamp(path: str) -> object:
    try:
        if is_own(path):
            # It may be on NFS, which asks the server only when a file is opened.
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def namespace(module: object) -> dict[str, Any]:
    """Without waking a module that loads when it is first looked at."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    return {name: after.get(name) for name in {*before, *after} if before.get(name) != after.get(name)}


def set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
