"""Keeps a standby's imports from the program until it asks for each, and checks then that nothing differs."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from contextlib import suppress
from typing import Any, Callable

from .import_hook import watch_from_imports, watch_imports
from .plan import Step, changes, namespace, set_variables
from .reads import ARGUMENTS, NAMES
from .shared_state import changed_parts, shared_state


class Imported:
    """What a step has depended on, and what it has done."""

    def __init__(self, step: Step) -> None:
        self.step, self.variables = step, dict(os.environ)
        self.read: set[str] = set()
        self.modules: dict[str, Any] = {}
        self.sets: dict[str, str | None] = {}
        self.changed_state: list[str] = []
        self.path_after: list[str] = []
        self.filters: list[Any] = []
        self.warnings: list[warnings.WarningMessage] = []
        self.output = b""
        # What the probe does once a process runs.
        self.deferred: list[Callable[[], object]] = []

    def misread(self, changed: dict[str, str | None], arguments_differ: bool) -> str | None:
        """Takes the variables that are not as they were, and names one that matters."""
        if arguments_differ and ARGUMENTS in self.read:
            return "an argument"
        for name, value in changed.items():
            if name in self.read or (NAMES in self.read and (value is None or name not in self.variables)):
                return name
        return None


class Handover:
    def __init__(self, imports: list[Imported], start_over: Callable[[str, str], None]) -> None:
        """`start_over` gets a module, and what differs for it."""
        self._waiting, self._start_over = imports, start_over
        self._pid, self._lock, self._state = os.getpid(), threading.RLock(), shared_state()
        self._hidden = {name: each for each in imports for name in each.modules}
        for each in imports:
            for name, module in each.modules.items():
                parent, _, child = name.rpartition(".")
                if parent not in each.modules:
                    _unbind_if_lazy(sys.modules.get(parent), child, module)
        for name in self._hidden:
            sys.modules.pop(name, None)
        self._stops = [watch_imports(self._ask), watch_from_imports(self._ask)] if imports else []

    def _ask(self, name: str) -> None:
        if name not in self._hidden or name in sys.modules:
            return
        with self._lock:
            while name in self._hidden:
                self._give(self._waiting.pop(0))
            while self._stops and not self._waiting:
                self._stops.pop()()

    def _give(self, imported: Imported) -> None:
        if difference := self._difference(imported):
            # A forked worker must not become the program, so it imports for itself.
            if os.getpid() == self._pid:
                self._start_over(imported.step.module, difference)
            self._hidden.clear()
            self._waiting.clear()
            return
        sys.modules.update(imported.modules)
        for name, module in imported.modules.items():
            self._hidden.pop(name, None)
            parent, _, child = name.rpartition(".")
            if parent not in imported.modules:
                namespace(sys.modules.get(parent)).setdefault(child, module)
        sys.path[:] = imported.path_after
        set_variables(imported.sets)
        with open(1, "wb", closefd=False) as output:
            output.write(imported.output)
        for warning in imported.warnings:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        filters: Any = warnings.filters
        filters[:] = [*imported.filters, *(each for each in filters if each not in imported.filters)]
        vars(warnings)["_filters_mutated"]()
        for action in imported.deferred:
            action()

    def _difference(self, imported: Imported) -> str | None:
        step = imported.step
        if (sys.path, os.getcwd()) != (step.path, step.folder):
            return "sys.path or the working folder"
        if replaced := next((name for name in imported.modules if name in sys.modules), None):
            return f"the module {replaced}"
        touched = imported.changed_state and changed_parts(self._state, shared_state())
        if part := next((part for part in touched if part in imported.changed_state), None):
            return f"the state of {part}"
        return imported.misread(changes(imported.variables, os.environ), sys.argv != step.arguments)


def _unbind_if_lazy(parent: object, child: str, module: object) -> None:
    """Then the program's first use of the attribute imports it, as it would in a cold start."""
    space = namespace(parent)
    if space.get(child) is module:
        del space[child]
        with suppress(Exception):
            if getattr(parent, child) is module:
                space.pop(child, None)
                return
        space[child] = module
