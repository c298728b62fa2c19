"""Reads and writes the TrainingJobs of one namespace, and finds their pods."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError

from paddlecrew.api.job import PLURAL, TrainingJob
from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError
from paddlecrew.coordinator.status.indexes import places_of
from paddlecrew.kube.api import Json, parse_time, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.watch import watch
from paddlecrew.manifests import labels

_M = TypeVar("_M", bound=BaseModel)
NOT_INSTALLED = "the cluster has no TrainingJob resource; install paddlecrew's Helm chart, or check --context"
_WRITING = {"fieldValidation": "Strict", "fieldManager": "paddlecrew"}


class StoredJob(TrainingJob):
    _document: Json

    def __eq__(self, other: object) -> bool:
        """By its fields alone. pydantic would also compare the classes and the documents."""
        return dict(self) == dict(other) if isinstance(other, TrainingJob) else NotImplemented

    @property
    def document(self) -> Json:
        """Exactly what the cluster holds: to print, or to change without losing a field that this version lacks."""
        return self._document

    @property
    def created(self) -> datetime:
        return parse_time(self._document["metadata"]["creationTimestamp"])


def parse_job(document: Json) -> StoredJob:
    """The one way to read a stored job. Another version's fields are passed over, and its new values are kept."""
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


def pod_selector(job: TrainingJob) -> str:
    return f"{labels.JOB_UID}={job.metadata.uid}"


def place_of(pod: Json) -> tuple[str, int]:
    marks = pod["metadata"]["labels"]
    return marks[labels.ROLE], int(marks[labels.INDEX])


def is_spare(job: TrainingJob, pod: Json) -> bool:
    role, index = place_of(pod)
    return bool(job.spec.trainer.spares) and role == "trainer" and index not in places_of(job.spec, job.status)


def main_state(pod: Json) -> Json:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((each["state"] for each in statuses if each["name"] == labels.MAIN), {})


class NoJobError(NotFoundError):
    """The resource is installed, and the namespace exists as far as the user can tell."""


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.namespace = connection, connection.namespace

    def get(self, name: str) -> StoredJob:
        with self._about(name) as path:
            return parse_job(self.connection.request("GET", path))

    def stored(self, name: str) -> StoredJob | None:
        """None for a job that is gone, and for a name with a slash, which is an output folder."""
        with suppress(NoJobError):
            return None if "/" in name else self.get(name)
        return None

    def find(self, selector: str | None = None, everywhere: bool = False) -> list[StoredJob]:
        try:
            path = path_of(PLURAL, "" if everywhere else self.namespace)
            return [parse_job(each) for each in self.connection.items(path, {"labelSelector": selector})]
        except NotFoundError:
            raise NotFoundError(NOT_INSTALLED) from None

    def watch(self, name: str | None, selector: str | None, timeout: float | None) -> Iterator[dict[str, StoredJob]]:
        query = {"labelSelector": selector, "fieldSelector": name and f"metadata.name={name}"}
        try:
            yield from watch(self.connection, path_of(PLURAL, self.namespace), query, timeout, parse_job)
        except NotFoundError:
            raise NotFoundError(NOT_INSTALLED) from None

    def create(self, document: Json, dry_run: bool = False) -> StoredJob:
        query = _WRITING | {"dryRun": "All" if dry_run else None}
        try:
            return parse_job(self.connection.request("POST", path_of(PLURAL, self.namespace), document, query))
        except ConflictError:
            name = document["metadata"]["name"]
            raise ConflictError(
                f"namespace {self.namespace} already has a job {name}; choose another name, "
                f"have one made with --generate-name, or remove the old job with `paddlecrew delete {name}`"
            ) from None
        except NotFoundError:
            self.find("paddlecrew.io/none")
            raise NotFoundError(f"the cluster has no namespace {self.namespace}; check -n and --context") from None

    def patch(self, job: TrainingJob, changes: Json) -> StoredJob:
        """Changes that very job, and not a later one of its name."""
        changes = changes | {"metadata": changes.get("metadata", {}) | {"uid": job.metadata.uid}}
        with self._about(job.metadata.name) as path:
            return parse_job(self.connection.request("PATCH", path, changes, _WRITING))

    def delete(self, name: str, uid: str | None = None) -> None:
        with self._about(name) as path:
            options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
            self.connection.request("DELETE", path, options)

    def pods_of(self, job: TrainingJob) -> list[Json]:
        pods = self.connection.items(path_of("pods", self.namespace), {"labelSelector": pod_selector(job)})
        return sorted(pods, key=place_of)

    def missing(self, name: str) -> NotFoundError:
        self.connection.check_namespace()
        return NoJobError(f"namespace {self.namespace} has no job {name}; see `paddlecrew list -A`")

    @contextmanager
    def _about(self, name: str) -> Iterator[str]:
        if not name:
            raise InvalidError("the job's name is empty")
        try:
            yield path_of(PLURAL, self.namespace, name)
        except NotFoundError as error:
            raise self.missing(name) if PLURAL in str(error) else NotFoundError(NOT_INSTALLED) from None
