"""Reads and writes the TrainingJobs of one namespace, and finds their pods."""

from collections.abc import Iterator
from contextlib import contextmanager

from paddlecrew.api.job import PLURAL, TrainingJob
from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError
from paddlecrew.kube.api import Json, path_of
from paddlecrew.kube.connection import Connection
from paddlecrew.kube.watch import watch
from paddlecrew.manifests import labels

from .parsing import StoredJob, parse_job

NOT_INSTALLED = "the cluster has no TrainingJob resource; install paddlecrew's Helm chart, or check --context"
_WRITING = {"fieldValidation": "Strict", "fieldManager": "paddlecrew"}


def pod_selector(job: TrainingJob) -> str:
    return f"{labels.JOB_UID}={job.metadata.uid}"


def place_of(pod: Json) -> tuple[str, int]:
    marks = pod["metadata"]["labels"]
    return marks[labels.ROLE], int(marks[labels.INDEX])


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
            raise ConflictError(
                f"namespace {self.namespace} already has a job {document['metadata']['name']}; "
                "choose another name, have one made with --generate-name, or delete the old job"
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
