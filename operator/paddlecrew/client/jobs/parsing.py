"""The one way to read a stored job. Another version's fields are passed over, and its new values are kept."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError

from paddlecrew.api.job import TrainingJob
from paddlecrew.kube.api import Json

_M = TypeVar("_M", bound=BaseModel)


class StoredJob(TrainingJob):
    _document: Json

    @property
    def document(self) -> Json:
        """Exactly what the cluster holds: to print, or to change without losing a field that this version lacks."""
        return self._document

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self._document["metadata"]["creationTimestamp"])


def parse_job(document: Json) -> StoredJob:
    job = _build(StoredJob, document)
    job._document = document
    return job


def _build(model: type[_M], data: Json) -> _M:
    try:
        return model.model_validate(data, extra="ignore")
    except ValidationError:
        fields = {
            name: field for name, field in model.model_fields.items() if data.get(field.alias or name) is not None
        }
        values = {name: _value(field.annotation, data[field.alias or name]) for name, field in fields.items()}
        return model.model_construct(**values)


def _value(annotation: Any, data: Any) -> Any:
    if model := _model_in(annotation):
        if isinstance(data, list):
            return [_value(model, item) for item in data]
        return _build(model, data) if isinstance(data, dict) else data
    try:
        return _adapter(annotation).validate_python(data)
    except ValidationError:
        return data


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
