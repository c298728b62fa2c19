"""Another operator's job, from which each field is taken once. Whatever is left at the end gets a note."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from paddlecrew.api.model import Json

from ..validation import FieldPath, InvalidJobError, Problem, explain


class Fields:
    def __init__(self, data: Json, path: FieldPath = ()) -> None:
        self.path = path
        self._left = dict(data)
        self._notes: list[Problem] = []
        self._sections: list[Fields] = []

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._left))

    def take(self, name: str, shape: Any, default: Any = None) -> Any:
        """The value as it is written, once it is known to fit `shape`, a type."""
        if name not in self._left:
            return default
        value = self._left.pop(name)
        try:
            _adapter(shape).validate_python({name: value}, strict=True, by_name=False)
        except ValidationError as error:
            problems = [Problem((*self.path, *each["loc"]), explain(each)) for each in error.errors()]
            raise InvalidJobError(problems) from None
        return value

    def require(self, name: str, shape: Any) -> Any:
        if name not in self._left:
            self.refuse("is required", name)
        return self.take(name, shape)

    def section(self, name: str) -> "Fields":
        """Empty if it is absent."""
        self._sections.append(Fields(self.take(name, dict, {}), (*self.path, name)))
        return self._sections[-1]

    def leave_out(self, name: str, why: str, unless: Collection[object] = ()) -> None:
        """`unless` has the values that ask for what a TrainingJob does anyway."""
        if name in self._left and self._left.pop(name) not in unless:
            self.note(f"is left out: {why}", name)

    def note(self, message: str, *below: str | int) -> None:
        self._notes.append(Problem((*self.path, *below), message))

    def refuse(self, message: str, *below: str | int) -> NoReturn:
        raise InvalidJobError([Problem((*self.path, *below), message)])

    def notes(self) -> list[Problem]:
        left = [Problem((*self.path, name), "is left out: it is unknown, or has no equivalent") for name in self._left]
        return [*self._notes, *left, *(note for section in self._sections for note in section.notes())]


@dataclass(frozen=True)
class Source:
    spec: Fields
    name: str
    # Whether Kueue admits it.
    queued: bool
    entrypoint: list[str] | None


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(dict[str, shape])


def given(**fields: Any) -> Json:
    """Those that say something. Zero does."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
