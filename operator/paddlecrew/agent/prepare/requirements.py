"""Reads a job's list of packages: its file, the files that this names, and spec.pip. pip judges each line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from paddlecrew.agent.probe.paths import refresh

from .errors import cannot_install

_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OPTION = re.compile(r"(?<!\S)(?:-([rcf])\s*|--(requirement|constraint|find-links)[\s=]+)(\"[^\"]*\"|'[^']*'|\S+)")
_EDITABLE = re.compile(r"^(-e\s*|--editable[\s=]+)")
_TARGET = re.compile(r"(?:[\w.-]+\s*(?:\[.*?\])?\s*@\s*)?[\"']?(.*?)[\"']?(?:\[[^\]]*\][\"']?)?(?:\s*;.*|\s+--.*)?")
_PATH = re.compile(r"\..*|[^<>=]*(/.*|\.whl|\.zip|\.tar\.gz)")
_NAMES = (r"([\w.]+)-[^/]*\.whl\b", r"#egg=([\w.-]+)", r"^(\w[\w.-]*)\s*($|[\[(<>=!~;@\s])")


@dataclass(frozen=True)
class Line:
    text: str
    # Such as "requirements.txt, line 3".
    origin: str
    is_constraint: bool = False
    # The file or folder that it installs or looks in, and the words of the text that name it.
    local: tuple[Path, str] | None = None

    @property
    def name(self) -> str:
        names = (re.search(pattern, self.text) for pattern in _NAMES if not self.text.startswith("-"))
        return next((found[1] for found in names if found), "")


def logical_lines(content: bytes) -> Iterator[tuple[int, str]]:
    """Without comments, which are also where bytes of other encodings are."""
    first, text = 0, ""
    for number, line in enumerate([*content.decode(json.detect_encoding(content), "replace").splitlines(), ""], 1):
        first, text = first or number, text + _COMMENT.sub("", line)
        if text.endswith("\\"):
            text = text[:-1]
            continue
        if text.strip():
            yield first, text.strip()
        first, text = 0, ""


class Requirements:
    """What the list names but does not exist is left out of `lines`, and told in `missing`."""

    def __init__(self, folder: Path, file: str | None, packages: list[str]) -> None:
        self._folder = folder
        self.lines: list[Line] = []
        self.missing: list[str] = []
        # The values of the variables in its addresses.
        self.secrets: set[str] = set()
        if file:
            self._read(folder / file, "spec.requirements", False, ())
        for index, text in enumerate(packages):
            self._take(Line(text.strip(), f"spec.pip[{index}]"), folder, ())

    def _read(self, path: Path, origin: str, is_constraint: bool, trail: tuple[Path, ...]) -> None:
        shown = os.path.relpath(path, self._folder)
        if not (_exists(path) and path.is_file()):
            self.missing.append(f"{origin}: the working folder has no file {shown}")
        elif path.resolve() in trail:
            raise cannot_install(f"{origin}: {shown} includes itself")
        else:
            for number, text in logical_lines(path.read_bytes()):
                self._take(Line(text, f"{shown}, line {number}", is_constraint), path.parent, (*trail, path.resolve()))

    def _take(self, line: Line, beside: Path, trail: tuple[Path, ...]) -> None:
        if "://" in line.text:
            self.secrets |= {os.environ.get(name, "") for name in _VARIABLE.findall(line.text)}
        # An editable install would tie the packages to one job's copy of the code.
        text = _EDITABLE.sub("", _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], line.text))
        local = None
        if option := text.startswith("-") and _OPTION.search(text):
            kind, words = (option[1] or option[2])[0], option[3]
            path = _local_path(words.strip("\"'"), beside)
            if path and kind != "f":
                self._read(path, line.origin, kind == "c", trail)
                return
            local = (path if _exists(path) else self._folder / words.strip("\"'"), words) if path else None
        elif not text.startswith("-") and (target := _TARGET.fullmatch(text)) and _PATH.fullmatch(target[1]):
            path = _local_path(target[1], self._folder)
            # With a marker, the line may be meant for another system.
            local = (path, target[1]) if path and (_exists(path) or ";" not in text) else None
        if local and not _exists(local[0]):
            self.missing.append(f"{line.origin}: {local[1]} does not exist here")
        else:
            self.lines.append(Line(text, line.origin, line.is_constraint, local))


def _exists(path: Path) -> bool:
    refresh(str(path))
    return path.exists()


def _local_path(words: str, folder: Path) -> Path | None:
    if words.startswith("file:"):
        return folder / unquote(urlsplit(words).path)
    return None if "://" in words else folder / words
