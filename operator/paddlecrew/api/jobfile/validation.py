"""Finds in a job what the API server would refuse, without one."""

import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..job import Metadata, TrainingJob
from ..model import Json
from ..schema import job_schema
from ..values import NEW_JOB

FieldPath = tuple[str | int, ...]

_MOST_PROBLEMS = 100
# What the job.json of an output folder has in place of a value, and of the credentials in a package's address.
NOT_STORED, _HIDDEN = "(not stored)", re.compile(r"://\*{4}@|[?&]\*{4}")


def dotted(path: FieldPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


@dataclass(frozen=True)
class Problem:
    path: FieldPath
    message: str

    def __str__(self) -> str:
        text = f"{field}: {self.message}" if (field := dotted(self.path)) else self.message
        # Both may quote a file, which must not steer the terminal.
        return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class InvalidJobError(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def check_job(document: Json) -> TrainingJob:
    if missing := [Problem((name,), "is required") for name in ("apiVersion", "kind") if not document.get(name)]:
        raise InvalidJobError(missing)
    try:
        # As on a cluster, a status in the file is ignored.
        job = TrainingJob.model_validate(document | {"status": None}, by_name=False, context=NEW_JOB)
    except ValidationError as error:
        errors = error.errors()
        # Another kind of resource is one mistake, not one for each of its fields.
        errors = [each for each in errors if each["loc"] == ("kind",)] or errors[:_MOST_PROBLEMS]
        raise InvalidJobError([Problem(each["loc"], explain(each)) for each in errors]) from None
    problems = [*_oversized_numbers(document["spec"]), *withheld_values(document["spec"])]
    if problems := problems or list(_broken_rules(job.to_json(), job_schema(), ())):
        raise InvalidJobError(problems)
    return job


def explain(error: ErrorDetails) -> str:
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        return f"unknown field{_suggestion(error['loc'])}"
    if kind == "missing":
        return "is required"
    if kind == "string_type" and isinstance(value, int | float | None):
        return "must be text; put it in quotes"
    if kind in ("int_type", "bool_type"):
        return f"must be {'a whole number' if kind == 'int_type' else 'true or false'}, without quotes"
    if kind in ("model_type", "dict_type"):
        return "must be a mapping of fields"
    if kind == "list_type" and error["loc"][-1] == "env":
        return "must be a list, such as [{name: LR, value: '0.2'}]"
    if kind == "list_type":
        return "must be a list, such as [first, second]"
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("String should", "must")


def _suggestion(path: FieldPath) -> str:
    *parents, name = path
    if parents == ["metadata"]:
        known = [str(field.alias) for field in Metadata.model_fields.values()]
    else:
        node = job_schema()
        for part in parents:
            node = node["items"] if isinstance(part, int) else node["properties"][part]
        known = list(node["properties"])
    by_lower = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.7):
        return f"; did you mean {by_lower[close[0]]}?"
    spec = job_schema()["properties"]["spec"]["properties"]
    homes = {"spec": spec} | {f"spec.{part}": spec[part]["properties"] for part in ("trainer", "volume", "recovery")}
    if home := next((home for home, fields in homes.items() if name in fields), None):
        return f"; did you mean {home}.{name}?"
    return f"; the fields here are {', '.join(known)}"


def _oversized_numbers(spec: Json) -> Iterator[Problem]:
    """A template has no schema to bound them, and no field of a pod has more than 64 bits."""
    for path, value in leaves(spec, ("spec",)):
        if isinstance(value, int | float) and not abs(value) < 2**63:
            yield Problem(path, "is too large a number")


def withheld_values(spec: Json) -> Iterator[Problem]:
    for path, value in leaves(spec, ("spec",)):
        if (path[-1], value) == ("value", NOT_STORED) or (path[:2] == ("spec", "pip") and _HIDDEN.search(str(value))):
            yield Problem(path, f"is {value}, as job.json keeps no secrets; put the real value back")


def leaves(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(child, (*path, key))


def _broken_rules(value: Any, schema: Json, path: FieldPath) -> Iterator[Problem]:
    for rule in schema.get("x-kubernetes-validations", ()):
        if not _compiled(rule["rule"])(value):
            blamed = rule.get("fieldPath", "").split(".")[1:]
            yield Problem((*path, *blamed) or ("metadata", "name"), rule["message"].removeprefix("metadata.name "))
    for name, child in schema.get("properties", {}).items():
        if name in value:
            yield from _broken_rules(value[name], child, (*path, name))
    if "items" in schema:
        for index, item in enumerate(value):
            yield from _broken_rules(item, schema["items"], (*path, index))


@cache
def _compiled(expression: str) -> Callable[[Any], object]:
    import celpy  # Slow to load, and `paddlecrew run` checks its job in a process of its own.

    environment = celpy.Environment()
    program = environment.program(environment.compile(expression))
    return lambda value: program.evaluate({"self": celpy.json_to_cel(value)})
