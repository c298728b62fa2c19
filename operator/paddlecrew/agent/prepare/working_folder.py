"""A working folder that the prepare command makes, as git clone does.

A note on the volume says which command began it and whether that finished, so that half a clone is never taken for
code, and a whole one is no reason to fail.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from paddlecrew.agent.probe.paths import refresh

from .locks import locked

_NOTES = ".paddlecrew/prepared"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


class WorkingFolder:
    def __init__(self, data: Path, name: str, command: list[str], lineage: str) -> None:
        self._data, self.name, self.path = data, name, data / name
        # A shell's variables are part of what the command does.
        self._maker = {"command": _digest(list(map(os.path.expandvars, command))), "lineage": lineage}
        self._note: dict[str, Any] = {}

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Whether the folder is the command's to make. If so, other jobs wait until it has ended."""
        path = self._data / _NOTES / _digest(os.path.normpath(self.name))
        with ExitStack() as stack:
            if not self.path.is_dir() or path.exists():
                stack.enter_context(locked(path, f"prepares {self.name}"))
                refresh(str(self.path))  # The job that had the lock may have made it.
                file = stack.enter_context(open(path, "a+"))
                file.seek(0)
                self._read(file)
                if not self.path.is_dir():
                    with self._making(file):
                        yield True
                    return
            if self._note.get("command") != self._maker["command"]:
                stack.close()
            yield self._note.get("command") == self._maker["command"]

    def is_made_already(self, last_words: str) -> bool:
        """Whether the command has failed only because it, and no other, has made the folder before."""
        return bool(self._note.get("whole") and re.search("already exists|File exists", last_words))

    def _read(self, file: TextIO) -> None:
        with suppress(ValueError):
            self._note = json.load(file)
        if not self._note.get("whole") and any(self._note.get(key) == self._maker[key] for key in self._maker):
            self._set_aside()

    def _write(self, file: TextIO, note: dict[str, Any]) -> None:
        self._note = note
        file.truncate(0)
        file.write(json.dumps(note))
        file.flush()
        os.fsync(file.fileno())  # Should this node be lost, the next one must know that the folder is not whole.

    @contextmanager
    def _making(self, file: TextIO) -> Iterator[None]:
        absent = [str(path) for path in (Path(self.name), *Path(self.name).parents) if not (self._data / path).exists()]
        self._write(file, {**self._maker, "absent": absent})
        print(f"the volume has no folder {self.name}, so the prepare command starts in DATA_DIR, and has to make it")
        try:
            yield
        except Exception:
            self._set_aside()
            self._write(file, {})
            raise
        self._write(file, {**self._maker, "whole": True})

    def _set_aside(self) -> None:
        """The working folder may be one within the clone. Someone may have put files there, so none is removed."""
        absent = [self._data / path for path in self._note["absent"]]
        part = next((path for path in reversed(absent) if (path / ".git").exists()), self.path)
        if part.is_dir():
            names = (f"{part.name}.unfinished" + (f"-{number}" if number else "") for number in itertools.count())
            aside = next(path for path in map(part.with_name, names) if not os.path.lexists(path))
            shutil.move(str(part), aside)
            print(f"the prepare command did not finish {part.relative_to(self._data)}, which is now {aside.name}")
