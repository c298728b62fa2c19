"""A standby's life before its attempt: it follows the plan, and then becomes the rank or makes way for a cold one."""

from __future__ import annotations

import marshal
import os
import select
import signal
import socket
import sys
import time
import warnings
from ast import literal_eval
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from importlib import import_module, invalidate_caches
from typing import Any, Callable, Iterator, NoReturn

from .. import deferred, is_own, is_standard, join_attempt, start_deferring
from . import OUR_PACKAGES, PLAN_VARIABLE, WAITING_VARIABLE
from .handover import Handover, Imported
from .identity import copy_variables_to_heap, show_in_proc
from .import_hook import watch_imports
from .plan import Step, changes, namespace, rule_out, set_variables, sign, stamp, steps_in
from .reads import NAMES, Arguments, memory_file, watch_reads
from .shared_state import changed_parts, shared_state
from .side_effects import SideEffects, leftover

# The probe decides by these what to patch.
_PLACE = ("RANK_ID", "RANK_SIZE")
_POLL_SECONDS = 0.5


class Standby:
    """It is started as the running rank was. Standard input brings the next attempt's command and variables."""

    def __init__(self, path: list[str]) -> None:
        """`path` is sys.path as it was before it was cut down to load this module."""
        self._agent, self._output = socket.socket(fileno=os.dup(0)), os.dup(1)
        with open("/proc/self/cmdline", "rb") as file:
            self._own_start = os.fsdecode(file.read()).split("\0")[:-1], dict(os.environ)
        self._cpu_share, length, withheld = literal_eval(os.environ.pop(WAITING_VARIABLE))
        os.environ.update(withheld)
        copy_variables_to_heap()
        # How many words of the command come before the program's arguments.
        self._head = length - len(sys.argv) + 1
        self._plan, self._variables = os.environ[PLAN_VARIABLE], dict(os.environ)
        self._path, self._arguments, self._folder = path, sys.argv, os.getcwd()
        self._stand_in = Arguments(sys.argv)
        self._imports: list[Imported] = []
        self._importing: str | None = None
        self._stamps: dict[str, object] = {}
        # The names that were looked for on sys.path, with or without success.
        self._sought = {name for name in sys.modules if "." not in name} - {"__main__"}
        self._listings: dict[str, set[str]] = {}
        self._rested_at = time.thread_time()
        _redirect(os.open(os.devnull, os.O_RDWR), 0)
        _redirect(memory_file(), 1, 2)
        self._side_effects = SideEffects()
        sys.addaudithook(self._audit)
        start_deferring()

    def wait(self, customize: Callable[[], None]) -> None:
        """Returns when this process is the rank. `customize` runs the image's own sitecustomize."""
        try:
            self._become_rank(self._follow_plan(customize))
        except Exception as error:
            self._start_cold(f"its standby has met {error!r}")

    def _follow_plan(self, customize: Callable[[], None]) -> Imported:
        """Until it is called. The rank may still be adding to the plan."""
        if "PADDLECREW_FACTS" in os.environ:
            # It reads a file that goes with the running attempt.
            import_module("..patching", __package__)
        site = self._repeat(Step("sitecustomize", {}, self._path, self._folder, sys.argv[:], [], {}), customize)
        while True:
            for step in list(steps_in(self._plan))[len(self._imports) :]:
                self._imports.append(self._repeat(step, partial(import_module, step.module)))
                with open(self._plan + ".done", "w") as file:
                    file.writelines(f"{each.step.module}\n" for each in self._imports)
            if self._is_called(_POLL_SECONDS):
                return site

    def _is_called(self, seconds: float) -> bool:
        return bool(select.select([self._agent], [], [], seconds)[0])

    def _repeat(self, step: Step, load: Callable[[], object]) -> Imported:
        set_variables(step.variables)
        os.chdir(step.folder)
        sys.path[:], self._stand_in[:] = step.path, step.arguments
        self._stamps.update(step.sources)
        imported, known, filters = Imported(step), set(sys.modules), warnings.filters[:]
        with self._watching(imported):
            # The program has used these, so they were there before the import.
            for name in step.touched:
                import_module(name)
            state = shared_state()
            load()
        imported.changed_state = changed_parts(state, shared_state())
        touched = {part for each in (*self._imports, imported) for part in each.step.touched}
        if objection := leftover() or next((f"uses {part}" for part in touched & {*imported.changed_state}), None):
            self._give_up(step.module, objection)
        for name in sys.modules.keys() - known:
            file = namespace(sys.modules[name]).get("__file__")
            file = file if isinstance(file, str) else ""
            package = namespace(sys.modules.get(name.partition(".")[0])).get("__file__") or ""
            if not (is_standard(package or os.__file__) or name.startswith("paddlecrew_probe")):
                imported.modules[name] = sys.modules[name]
                # Native code may have looked for a variable that was not there, which leaves no trace.
                imported.read.update([NAMES] if file.endswith(".so") else [])
            if os.path.isabs(file):
                self._stamps.setdefault(file, stamp(file))
        for folder in map(os.path.abspath, sys.path):
            self._listings.setdefault(folder, _listing(folder))
        imported.sets, imported.path_after = changes(imported.variables, os.environ), sys.path[:]
        imported.deferred, deferred[:] = deferred[:], []
        imported.filters = [each for each in warnings.filters if each not in filters]
        imported.output = os.pread(1, os.fstat(1).st_size, 0)
        _redirect(memory_file(), 1, 2)
        return imported

    @contextmanager
    def _watching(self, imported: Imported) -> Iterator[None]:
        module, shown = imported.step.module, vars(warnings)["_showwarnmsg_impl"]
        vars(warnings)["_showwarnmsg_impl"] = imported.warnings.append
        stop, compiles = watch_imports(self._before_import), sys.dont_write_bytecode
        self._importing, sys.argv, sys.dont_write_bytecode = module, self._stand_in, True
        try:
            with watch_reads(imported.read):
                yield
                sys.stdout.flush()
        except BaseException as error:
            self._give_up(module, f"raises {error!r}")
        self._importing, sys.argv, sys.dont_write_bytecode = None, self._arguments, compiles
        vars(warnings)["_showwarnmsg_impl"] = shown
        stop()

    def _before_import(self, name: str) -> None:
        if not name.startswith(OUR_PACKAGES):
            self._sought.add(name.partition(".")[0])
        # A lower priority could not be raised again without privilege, so it rests instead.
        if (worked := time.thread_time() - self._rested_at) > 0.02:
            self._is_called(worked / self._cpu_share - worked)
            self._rested_at = time.thread_time()

    def _audit(self, event: str, args: Any) -> None:
        if not self._importing:
            return
        module, self._importing = self._importing, None
        try:
            if objection := self._side_effects.objection_to(event, args):
                self._give_up(module, objection)
            if event == "open" and isinstance(args[0], str) and not args[2] & (os.O_WRONLY | os.O_RDWR):
                file = os.path.abspath(args[0])
                if not (file.startswith(("/proc/", "/sys/", "/dev/")) or file.endswith(".pyc") or os.path.isdir(file)):
                    self._stamps.setdefault(file, stamp(file))
        finally:
            self._importing = module

    def _give_up(self, module: str, why: str) -> NoReturn:
        """Half an import cannot be undone, so a new standby does those before it."""
        self._importing = None
        rule_out(self._plan, module)
        if module == "sitecustomize":
            self._start_cold(f"the image's sitecustomize {why}")
        _say(self._output, f"a standby leaves {module} and later imports to the program, since that import {why}")
        _redirect(self._output, 1, 2)
        _redirect(self._agent.detach(), 0)
        self._execute(*self._own_start)

    @cached_property
    def _order(self) -> tuple[list[str], dict[str, str]]:
        """It waits for the attempt."""
        with self._agent, self._agent.makefile("rb") as file:
            command, variables = marshal.load(file)
        _redirect(self._output, 1, 2)
        return command, variables

    def _start_over(self, module: str, difference: str) -> None:
        rule_out(self._plan, module)
        self._start_cold(f"{difference} has changed for the import of {module}")

    def _become_rank(self, site: Imported) -> None:
        command, variables = self._order
        # With a #! line, the kernel has put an interpreter before the command.
        started, arguments = self._own_start[0], command[self._head :]
        shown = started[: len(started) - len(self._arguments) + 1] + arguments
        stale = self._stale_file() or self._stale_variable(site, variables, shown != started)
        if stale or shown[len(shown) - len(command) + 1 :] != command[1:]:
            self._start_cold(f"{stale or 'the command'} has changed")
        os.chdir(self._folder)
        if not show_in_proc(shown, variables):
            self._start_cold("this kernel cannot show the new command and variables in /proc")
        sign(self._plan)
        Handover(self._imports, self._start_over)
        os.environ.clear()
        os.environ.update(variables)
        join_attempt()
        set_variables(site.sets)
        sys.path[:] = site.path_after
        self._arguments[1:] = arguments
        self._stand_in[:] = self._arguments
        added = [entry for each in self._imports for entry in each.filters]
        warnings.filters[:] = [entry for entry in warnings.filters if entry not in added]  # type: ignore[index]
        invalidate_caches()
        os.write(1, site.output)
        for action in site.deferred:
            action()

    def _stale_variable(self, site: Imported, variables: dict[str, str], arguments_differ: bool) -> str | None:
        changed = changes(self._variables, variables)
        if placed := next((name for name in _PLACE if name in changed), None):
            return placed
        for each in (site, *self._imports):
            if name := each.misread(changed, arguments_differ):
                rule_out(self._plan, each.step.module)
                return name
        return None

    def _stale_file(self) -> str | None:
        for file, before in self._stamps.items():
            if stamp(file) != before:
                return file
        for folder, before in self._listings.items():
            now = _listing(folder)
            # In a folder of the job's own, only what may be imported matters. It also holds its results.
            for name in now | before if is_own(folder + "/") else now ^ before:
                stem, _, suffix = name.partition(".")
                is_module = suffix.endswith(("py", "so")) or os.path.isfile(f"{folder}/{name}/__init__.py")
                if not is_own(folder + "/") or (stem in self._sought and is_module):
                    return os.path.join(folder, name)
        return None

    def _start_cold(self, why: str) -> NoReturn:
        """In this very process, which the agent already takes for the rank. It records a new plan."""
        command, variables = self._order
        _say(2, f"starting cold, since {why}")
        with suppress(OSError):
            os.truncate(self._plan, 0)
        self._execute(command, variables)

    def _execute(self, command: list[str], variables: dict[str, str]) -> NoReturn:
        with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:
            for child in file.read().split():
                os.kill(int(child), signal.SIGKILL)
        os.chdir(self._folder)
        # Other threads may use their descriptors up to the last moment.
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                os.set_inheritable(descriptor, descriptor <= 2)
        os.execvpe(command[0], command, variables)


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder)) - {"__pycache__"}
    except OSError:
        return set()


def _redirect(source: int, *targets: int) -> None:
    for target in targets:
        os.dup2(source, target)
    os.close(source)


def _say(descriptor: int, text: str) -> None:
    os.write(descriptor, f"paddlecrew: {text}\n".encode(errors="replace"))
