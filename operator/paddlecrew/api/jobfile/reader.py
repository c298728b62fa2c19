"""Finds the job in a file, and points at the line of each mistake."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import yaml

from ..job import KIND, TrainingJob
from ..model import Json
from ..spec import BARE_SECTION, SWITCHING_SECTIONS
from .convert.kinds import OTHER_KINDS, convert, is_other_job
from .kubeyaml import MAX_BYTES, compose, construct, refuse
from .validation import FieldPath, InvalidJobError, Problem, check_job

_T = TypeVar("_T")

_log = logging.getLogger("paddlecrew")


class JobFileError(Exception):
    pass


def read_job(path: Path) -> TrainingJob:
    """Returns the file's one job. Documents of other kinds, such as a claim, are passed over.

    Another operator's job is converted, and what is lost on the way is logged.
    """
    return _read(path, check_job)


def read_document(path: Path, entrypoint: list[str] | None = None) -> Json:
    """The same job as plain data, and not yet checked. `entrypoint` is for a converted job that names no command."""
    return _read(path, dict, entrypoint)


def read_value(text: str) -> object:
    """One value as it would be read in a job file. Raises ValueError."""
    try:
        first, *others = [construct(node) for node in compose(text.encode())] or [None]
    except yaml.YAMLError as error:
        raise ValueError(f"is not YAML: {getattr(error, 'problem', error)}") from None
    if others:
        raise ValueError("is not one value, but several documents")
    return first


def locate(path: Path, message: str) -> str:
    """Puts the file and line before a message that starts with a field of a job that read_job accepted."""
    field = [int(part) if part.isdigit() else part for part in re.findall(r"\w+", message.partition(":")[0])]
    if not path.is_file():  # A pipe cannot be read twice.
        return f"{path}: {message}"
    node = _only_job(path, _documents(path.read_bytes()))
    return _placed(path, node, tuple(field), message)


def _read(path: Path, finish: Callable[[Json], _T], entrypoint: list[str] | None = None) -> _T:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise JobFileError(f"{path}: is larger than the {MAX_BYTES // 2**20} MiB that a cluster accepts")
        documents = _documents(content)
        node = _only_job(path, documents)
        document = construct(node)
        if is_other_job(document):
            document, notes = convert(document, entrypoint)
            for line in _with_lines(path, node, notes) + _passed_over(path, node, documents):
                _log.warning("%s", line)
            try:
                return finish(document)
            except InvalidJobError as error:
                lines = (_placed(path, node, each.path, str(each)) for each in error.problems)
                raise JobFileError("\n".join(lines)) from None
        _refuse_bare_sections(node)
        return finish(document)
    except OSError as error:
        raise JobFileError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        raise JobFileError(f"{path}:{_explain(error, content)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise JobFileError(f"{path}: is not YAML or JSON in UTF-8: {str(error).splitlines()[0]}") from None
    except InvalidJobError as error:
        raise JobFileError("\n".join(_with_lines(path, node, error.problems))) from None


def _placed(path: Path, job: yaml.Node, field: FieldPath, message: str) -> str:
    """Of a converted job, only the metadata is still where the file has it."""
    if _kind(job) in OTHER_KINDS and field[:1] != ("metadata",):
        return f"{path}: as a {KIND}, {message}"
    return f"{path}:{_line(job, field)}: {message}"


def _with_lines(path: Path, job: yaml.Node, problems: list[Problem]) -> list[str]:
    found = sorted((_line(job, problem.path), str(problem)) for problem in problems)
    return [f"{path}:{line}: {text}" for line, text in found]


def _passed_over(path: Path, job: yaml.Node, documents: list[yaml.Node]) -> list[str]:
    note = Problem(("kind",), "this document is left out, as it is not the job; apply it yourself if it is needed")
    return [line for other in documents if other is not job for line in _with_lines(path, other, [note])]


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    """libyaml does not show what it found, which is often a tab. It finds a broken key only on the next line."""
    line = error.problem_mark.line if error.problem_mark else 0
    words = " ".join(filter(None, [error.problem, error.context]))
    if not isinstance(error, yaml.scanner.ScannerError):
        return f"{line + 1}: {words}"
    if error.context_mark and "simple key" in words:
        line, words = error.context_mark.line, "a key needs a colon and a plain space after it"
    elif "mapping values" in words and (start := _start_of_last_token(content)) < line:
        line, words = start, f"runs on into line {line + 1}; indent that less, or put a colon and a space after the key"
    return f"{line + 1}: {words}, in {b''.join(content.splitlines()[line : line + 1])[:60].decode(errors='replace')!r}"


def _start_of_last_token(content: bytes) -> int:
    line = 0
    with suppress(yaml.YAMLError):
        for token in yaml.scan(content, yaml.CSafeLoader):
            line = token.start_mark.line if token.start_mark else line
    return line


def _documents(content: bytes) -> list[yaml.Node]:
    return [item for node in compose(content) for item in _items(node) if isinstance(item, yaml.MappingNode)]


def _only_job(path: Path, documents: list[yaml.Node]) -> yaml.Node:
    ours = [node for node in documents if _kind(node) == KIND]
    jobs = ours or [node for node in documents if _kind(node) in OTHER_KINDS]
    if len(jobs) == 1 or len(documents) == 1:
        return (jobs or documents)[0]
    raise JobFileError(f"{path}: must hold one {'job' if jobs and not ours else KIND}, but holds {len(jobs)}")


def _items(document: yaml.Node) -> list[yaml.Node]:
    """`kubectl get -o yaml` writes a List unless it is given one name."""
    items = _child(document, "items") if _kind(document) in ("List", f"{KIND}List") else None
    return items.value if isinstance(items, yaml.SequenceNode) else [document]


def _kind(document: yaml.Node) -> object:
    return (kind := _child(document, "kind")) and kind.value


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = reversed(node.value) if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


def _refuse_bare_sections(job: yaml.Node) -> None:
    for name in SWITCHING_SECTIONS:
        if (section := _child(_child(job, "spec"), name)) and section.value == "":
            refuse(section, f"spec.{name}: {BARE_SECTION}")


def _line(node: yaml.Node, path: FieldPath) -> int:
    """The line of the field or, if it is missing, of its nearest parent."""
    mark = node.start_mark
    for part in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == part]):
            key, node = found[-1]
            mark = key.start_mark
        else:
            break
    return int(mark.line) + 1
