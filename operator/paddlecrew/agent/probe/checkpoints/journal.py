"""The record, on the volume, of what each rank has saved: OUTPUT_DIR/.paddlecrew/<rank>/saves.jsonl.

A line is {"kind": ..., "id": ..., fields}, and adds to the earlier lines of that id. Only the rank's own pod appends,
so it needs no lock, and the order of the lines is the order of events. Paths are as `JobInfo.short` gives them.
"""

from __future__ import annotations

import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Iterable

from ..channel import JobInfo
from ..paths import Stamp, private_folder, read_source, refresh, relative, stamp_of

KEPT = "kept"


@dataclass
class Program:
    """What ran, so that a later attempt can tell what has changed."""

    image: str = ""
    arguments: str = ""
    # Checksums, by the path from the working folder.
    sources: dict[str, int] = field(default_factory=dict)
    # A digest of the process's arguments, if it has ended well.
    finished_with: str = ""


@dataclass
class Save:
    """The files that a process wrote between two steps, or in one call of a suite's own function."""

    id: str
    run: str = ""
    lineage: str = ""
    program: str = ""
    script: str = ""
    step: int = 0
    begun: list[str] = field(default_factory=list)
    files: dict[str, Stamp | None] = field(default_factory=dict)
    # The process has gone on to other things, so no file is missing.
    sealed: bool = False
    # For a suite: its training call, and the path that it resumes from.
    call: str = ""
    checkpoint: str = ""
    # It lacks the optimizer, or was still being written when the suite went on.
    partial: bool = False


@dataclass
class Call:
    """One training run of a suite. A script may make several, as for the folds of a data set."""

    id: str
    run: str = ""
    lineage: str = ""
    program: str = ""
    suite: str = ""
    folder: str = ""
    # Digests of the process's arguments, and of the suite's main settings.
    argv: str = ""
    settings: str = ""
    # How many calls came before it in its run.
    place: int = 0
    # Where its script stood. For calls that look alike, which of these marks tell them apart.
    marks: dict[str, int] = field(default_factory=dict)
    has_twin: bool = False
    telling: list[str] = field(default_factory=list)
    finished: bool = False
    # Where it ended, which an early stop makes less than its total.
    last_step: int = 0
    # The best score so far, which the vision suites forget when they resume.
    best: float | None = None
    # By run, Paddle's own names for the model's parameters.
    parameters: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Start:
    """What matched spec.resume.checkpoint when a run began, and when it ended if its agent lived to see that."""

    id: str
    lineage: str = ""
    program: str = ""
    # A mark for each match, which changes with any of its files.
    found: list[str] = field(default_factory=list)
    left: list[str] | None = None
    probed: bool = False


@dataclass
class Records:
    """Each is by id, oldest first."""

    programs: dict[str, Program] = field(default_factory=dict)
    saves: dict[str, Save] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    starts: dict[str, Start] = field(default_factory=dict)

    def add(self, kind: str, id: str, **fields: Any) -> None:
        records = getattr(self, kind + "s")
        if id not in records:
            records[id] = Program() if kind == "program" else {"save": Save, "call": Call, "start": Start}[kind](id)
        record = records[id]
        for name, value in fields.items():
            if name == "begun":
                record.begun += value
            elif name == "files":
                record.files.update(value)
            else:
                setattr(record, name, value)


class Journal:
    def __init__(self, output_dir: str, rank: str) -> None:
        self.folder = os.path.join(private_folder(output_dir), rank)
        self._path = os.path.join(self.folder, "saves.jsonl")
        # Files that are being written, and links to those that a save under way has replaced.
        self.drafts, self.previous = os.path.join(self.folder, "drafts"), os.path.join(self.folder, "previous")

    def append(self, kind: str, id: str, **fields: Any) -> None:
        # The first line break ends whatever a full disk left unfinished.
        line = "\n" + json.dumps({"kind": kind, "id": id, **fields}, separators=(",", ":")) + "\n"
        os.makedirs(self.folder, exist_ok=True)
        with open(self._path, "ab", buffering=0) as file:
            file.write(line.encode())

    def read(self, last_bytes: int | None = None) -> Records:
        records = Records()
        refresh(self._path)
        with suppress(FileNotFoundError, NotADirectoryError), open(self._path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes) if last_bytes else 0)
            for line in filter(bytes.strip, file):
                with suppress(ValueError, TypeError, KeyError, AttributeError):
                    records.add(**json.loads(line))
        return records

    def previous_version(self, save: Save, path: str) -> str:
        return os.path.join(self.previous, digest(save.id, path))

    def describe_program(self, id: str, job: JobInfo, paths: Iterable[str]) -> None:
        """Those of the paths count that are small files in the working folder."""
        names = {relative(os.path.abspath(os.path.join(job.working_dir, path)), job.working_dir) for path in paths}
        sums = {name: _checksum(os.path.join(job.working_dir, name)) for name in names if not os.path.isabs(name)}
        sources = {name: checksum for name, checksum in sums.items() if checksum is not None}
        self.append("program", id, image=job.image, arguments=job.arguments, sources=sources)


def changes_since(program: Program | None, job: JobInfo) -> dict[str, bool]:
    if not program:
        return {"code_changed": False, "arguments_changed": False}
    edited = any(_checksum(os.path.join(job.working_dir, name)) != was for name, was in program.sources.items())
    return {
        "code_changed": edited or program.image != job.image,
        "arguments_changed": program.arguments != job.arguments,
    }


def named_sources(words: Iterable[str]) -> list[str]:
    """The scripts and configuration files among a command's words."""
    named = (part.strip("'\";") for word in words for part in word.replace("=", " ").split())
    return [name for name in named if name.endswith((".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg"))]


def _checksum(path: str) -> int | None:
    source = read_source(path)
    return None if source is None else zlib.crc32(source)


def is_intact(save: Save, job: JobInfo) -> bool:
    for folder in {os.path.dirname(job.long(path)) for path in save.files}:
        refresh(f"{folder}/.")
    return all(stamp_of(job.long(path)) == stamp for path, stamp in save.files.items() if stamp)


def kept_path(job: JobInfo, run: str, path: str) -> str:
    """Where a file of that run goes before a later one replaces it."""
    inner = relative(path, job.output_dir)
    inner = job.short(relative(path, job.working_dir)) if os.path.isabs(inner) and job.working_dir != "/" else inner
    return os.path.join(job.output_dir, KEPT, run, inner.lstrip("/"))


def digest(*parts: object) -> str:
    """Without hashlib, which would add 4 MB to each agent."""
    text = ascii(parts).encode()
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"
