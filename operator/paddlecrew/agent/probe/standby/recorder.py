"""Writes the plan, in a rank that has started cold. It ends where the program does what a standby cannot repeat."""

from __future__ import annotations

import _thread
import os
import sys

from .. import is_own, is_standard
from . import OUR_PACKAGES
from .import_hook import watch_imports
from .plan import Step, append, changes, namespace, sign, stamp
from .shared_state import changed_parts, shared_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def record(plan: str) -> None:
    """Only in the leader of a session, as a rank is, and only if the agent has left it an empty plan."""
    if os.getsid(0) == os.getpid() and os.access(plan, os.W_OK) and not os.path.getsize(plan):
        sign(plan)
        _Recorder(plan)


class _Recorder:
    def __init__(self, plan: str) -> None:
        self._plan, self._thread = plan, (os.getpid(), _thread.get_ident())
        self._importing = False
        self._sources: set[str] = set()
        # The next three are as the latest import has left them.
        self._variables, self._state = dict(os.environ), shared_state()
        self._packages: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._stop = watch_imports(self._begin)

    def _begin(self, name: str) -> Callable[[bool], None] | None:
        if self._importing or name in sys.modules or self._thread != (os.getpid(), _thread.get_ident()):
            return None
        self._importing = True
        try:
            end = self._prepare(name)
        except Exception:  # It would be raised in the program.
            end = None
            self._stop()
        self._importing = bool(end)
        return end

    def _prepare(self, name: str) -> Callable[[bool], None] | None:
        place = _place_of(name.partition(".")[0])
        if not place or is_own(place) or name.startswith(OUR_PACKAGES):
            return None
        if is_standard(place):
            return self._end_standard
        if _has_stepped() or self._is_patched():
            self._stop()
            return None
        touched = changed_parts(self._state, shared_state())
        variables, known = changes(self._variables, os.environ), len(sys.modules)
        step = Step(name, variables, sys.path[:], os.getcwd(), sys.argv[:], touched, self._new_sources())

        def end(succeeded: bool) -> None:
            try:
                if succeeded:
                    self._add(step)
                elif len(sys.modules) != known:
                    self._stop()
            except Exception:
                self._stop()
            self._importing = False

        return end

    def _end_standard(self, _: bool) -> None:
        """Such an import is quick, and no step. But from here on, the program can change that module's state."""
        self._state, self._importing = {**shared_state(), **self._state}, False

    def _add(self, step: Step) -> None:
        append(self._plan, step)
        self._sources.update(step.sources)
        self._variables, self._state = dict(os.environ), shared_state()
        spaces = [
            namespace(module)
            for name, module in list(sys.modules.items())
            if name == step.module or ("." not in name and name != "sys" and not is_own(_place_of(name) or ""))
        ]
        self._packages = [(space, {key: each for key, each in space.items() if callable(each)}) for space in spaces]

    def _is_patched(self) -> bool:
        """Whether the program has replaced a function or a stream that an import might take hold of."""
        return (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__) or any(
            space.get(key) is not function for space, functions in self._packages for key, function in functions.items()
        )

    def _new_sources(self) -> dict[str, object]:
        files = [namespace(module).get("__file__") for module in list(sys.modules.values())]
        own = {os.path.abspath(file) for file in files if type(file) is str and is_own(file)}
        return {file: stamp(file) for file in own - self._sources}


def _place_of(package: str) -> str | None:
    """Its file, or the folder of a namespace package."""
    if package in sys.builtin_module_names:
        return os.__file__
    if package in sys.modules:
        space = namespace(sys.modules[package])
        return space.get("__file__") or next(iter(space.get("__path__") or ()), None)
    spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(package)
    return spec and (spec.origin or next(iter(spec.submodule_search_locations), None))


def _has_stepped() -> bool:
    """Later imports do not delay a restart."""
    steps = namespace(sys.modules.get("paddlecrew_probe.training.steps")).get("steps")
    return bool(steps and steps.taken)
