"""Turns the requirements that a user names on this machine into a job's fields."""

import logging
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from paddlecrew.client.errors import InvalidError
from paddlecrew.kube.api import Json
from paddlecrew.protocol.redaction import hide

# A line that means nothing without the files beside it.
_NEEDS_FILES = re.compile(r"(-[rcef]|--requirement|--constraint|--editable|--find-links)(?!.*://)|[./]|[^:]*\.whl")

_log = logging.getLogger("paddlecrew")


def with_requirements(document: Json, code: Path | None, file: Path | None, packages: Sequence[str]) -> Json:
    """`packages` are added to the job's own. Packages are kept on the volume, so a job that has any gets one."""
    if isinstance(packages, str):
        raise InvalidError(f"pip: takes a list of packages, such as [{packages!r}]")
    spec = dict(document["spec"])
    listed = [*(spec.get("pip") or ()), *packages]
    if file and (path := _in_working_folder(spec, code, file)):
        spec["requirements"] = path
    elif file:
        spec.pop("requirements", None)
        listed = _lines_of(file) + listed
    if listed:
        spec["pip"] = listed
    if listed or spec.get("requirements"):
        spec["volume"] = spec.get("volume") or {}
    return document | {"spec": spec}


def _in_working_folder(spec: Json, code: Path | None, file: Path) -> str | None:
    """None for a file that is only on this machine."""
    if not code:
        staged = (spec.get("volume") or {}).get("workingDir") and not file.is_absolute() and ".." not in file.parts
        return file.as_posix() if staged else None
    for place in (file, code / file):
        inside = Path(os.path.relpath(place.parent.resolve() / place.name, code.resolve()))
        if ".." not in inside.parts and place.is_file():
            if file.is_file() and not file.samefile(place):
                _log.warning("the requirements are those of %s, not of %s in this folder", place, file)
            return inside.as_posix()
    return file.as_posix() if spec.get("prepare") and not file.exists() else None


def _lines_of(file: Path) -> list[str]:
    from paddlecrew.agent.prepare.requirements import logical_lines

    try:
        lines = list(logical_lines(file.read_bytes()))
    except OSError as error:
        raise InvalidError(f"{file}: could not read the requirements: {error.strerror}") from None
    for number, text in lines:
        if _NEEDS_FILES.match(text):
            raise InvalidError(f"{file}:{number}: names another file, so keep both in the job's folder of code")
        if re.search(r"://[^/\s:$]*:[^/\s$]+@", text):
            remedy = "give it through a Secret, as PIP_INDEX_URL or a ${NAME} in the line"
            raise InvalidError(f"{file}:{number}: {hide(text)} has a password, which the job would show; {remedy}")
    return [text for _, text in lines]


def check_staged(document: Json, code: Path, files: list[str]) -> None:
    """What the prepare pod would find missing should not cost an upload."""
    spec = document["spec"]
    name = spec.get("requirements")
    if not name or posixpath.normpath(name).startswith(("/", "../")) or posixpath.normpath(name) in files:
        return
    if (code / name).is_file():
        raise InvalidError(f"spec.requirements: {code / name} would not be staged; see whether git ignores it")
    if not spec.get("prepare"):
        raise InvalidError(f"spec.requirements: {code} has no file {name}")
