"""Makes the document to submit of a file, a mapping or a model, and checks it without a cluster."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from paddlecrew.api.job import GROUP, KIND, VERSION, TrainingJob
from paddlecrew.api.jobfile.convert.kinds import convert, is_other_job
from paddlecrew.api.jobfile.reader import JobFileError, locate, read_document
from paddlecrew.api.jobfile.validation import InvalidJobError, Problem, check_job, withheld_values
from paddlecrew.client.code.git_source import checked_out, is_git_url
from paddlecrew.client.code.requirements import with_requirements
from paddlecrew.client.errors import InvalidError
from paddlecrew.kube.api import Json
from paddlecrew.names import SOURCE_NOTE
from paddlecrew.protocol.redaction import hide

from .overrides import Changes, changed

JobSource = TrainingJob | Mapping[str, Any] | str | os.PathLike[str]

LONGEST_NAME = 63
# As in Kubernetes' own generated names: no vowels, so no words.
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_MOST_PROBLEMS = 20
_SET_BY_CLUSTER = ("uid", "generation", "resourceVersion", "creationTimestamp", "managedFields", "selfLink")
# On a new job, a saved one's owner would have it deleted, and its finalizers would keep it for ever.
_OF_STORED_JOB = ("ownerReferences", "finalizers")

_log = logging.getLogger("paddlecrew")


def random_name(prefix: str) -> str:
    return f"{prefix[: LONGEST_NAME - 6].rstrip('-')}-{''.join(secrets.choice(_LETTERS) for _ in range(5))}"


class Draft:
    """Its document has the right shape. The rules across fields are slow to load, and wait for `check`."""

    def __init__(self, source: JobSource, changes: Changes | None = None, generate_name: bool = False) -> None:
        self._path = Path(source) if isinstance(source, str | os.PathLike) else None
        self._original = _document(source, _command_in(changes or {}))
        self.document = document = changed(_as_new(self._original), changes or {})
        metadata = document.get("metadata")
        if isinstance(metadata, dict):
            prefix = metadata.pop("generateName", None)
            self._prefix = None if metadata.get("name") else prefix
            stem = metadata.get("name") or prefix
            if isinstance(stem, str) and (generate_name or not metadata.get("name")):
                metadata["name"] = random_name(stem)
        if not _has_shape(document) or any(withheld_values(document["spec"])):
            self.check()

    @contextmanager
    def with_code(self, code: str | os.PathLike[str] | None, revision: str | None) -> Iterator[Path | None]:
        """Yields the folder that holds it."""
        if is_git_url(code):
            with checked_out(str(code), revision) as (folder, commit):
                source = {f"metadata.annotations.{SOURCE_NOTE}": f"{hide(str(code))} {commit}"}
                self.document = changed(self.document, source)
                yield folder
        elif revision:
            raise InvalidError("a revision needs a git URL as the code; a folder is staged as it is")
        else:
            yield Path(code) if code else None

    def require(self, code: Path | None, file: Path | None, packages: Sequence[str]) -> None:
        self.document = with_requirements(self.document, code, file, packages)
        if not _has_shape(self.document):
            self.check()

    def to_keep(self) -> Json:
        """The document for a file, where a name that is to be generated must stay so."""
        if not self._prefix:
            return self.document
        metadata = {key: value for key, value in self.document["metadata"].items() if key != "name"}
        return self.document | {"metadata": {"generateName": self._prefix} | metadata}

    def check(self) -> None:
        """A mistake that the file has by itself gets its line."""
        if problems := problems_of(self.document)[:_MOST_PROBLEMS]:
            in_file = problems_of(self._original) if self._path else []
            lines = (
                locate(self._path, str(each)) if self._path and each in in_file else str(each) for each in problems
            )
            raise InvalidError("\n".join(lines)) from None


def _as_new(source: Json) -> Json:
    document = {key: value for key, value in source.items() if key != "status"}
    if isinstance(metadata := source.get("metadata"), dict):
        document["metadata"] = own_metadata(metadata)
    if isinstance(spec := source.get("spec"), dict):
        # A cluster cannot tell a null that is spelt out from a section with nothing under it.
        document["spec"] = {key: value for key, value in spec.items() if value is not None}
    return document


def own_metadata(metadata: Json) -> Json:
    """Without what a cluster added, so that a job saved by `kubectl get -o yaml` can be submitted.

    A job that was never stored keeps the owners and finalizers that its author gave it.
    """
    added = _SET_BY_CLUSTER + _OF_STORED_JOB * any(map(metadata.get, _SET_BY_CLUSTER))
    own = {key: value for key, value in metadata.items() if key not in added and not str(key).startswith("deletion")}
    if isinstance(notes := own.get("annotations"), dict):
        own["annotations"] = {key: notes[key] for key in notes if not str(key).startswith("kubectl.kubernetes.io/")}
    return {key: value for key, value in own.items() if value not in (None, {})}


def problems_of(document: Json) -> list[Problem]:
    try:
        check_job(document)
    except InvalidJobError as error:
        return error.problems
    return []


@contextmanager
def checking_changes(before: Json, after: Json) -> Iterator[None]:
    """Around a request that stores `after`. The rules are slow to load, and wait until the cluster has refused.

    Only what is new is refused: a stored job may have fields that this version does not know.
    """

    def check() -> None:
        known = problems_of(before)
        if problems := [each for each in problems_of(after) if each not in known]:
            raise InvalidError("\n".join(map(str, problems[:_MOST_PROBLEMS]))) from None

    if not _has_shape(after):
        check()
    try:
        yield
    except InvalidError:
        check()
        raise


def _has_shape(document: Json) -> bool:
    try:
        TrainingJob.model_validate(document | {"status": None}, by_name=False)
    except ValidationError:
        return False
    return True


def _command_in(changes: Changes) -> list[str] | None:
    """One of the wrong shape is refused later, with the other changes."""
    command = changes.get("command") or changes.get("spec.command")
    return list(map(str, command if isinstance(command, list) else [command])) if command else None


def _document(source: JobSource, entrypoint: list[str] | None) -> Json:
    if isinstance(source, TrainingJob):
        document = source.to_json()
        if "namespace" not in source.metadata.model_fields_set:
            del document["metadata"]["namespace"]
        return document
    try:
        if not isinstance(source, Mapping):
            return read_document(Path(source), entrypoint)
        if not is_other_job(source):
            return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, **source}
        document, notes = convert(dict(source), entrypoint)
    except (JobFileError, InvalidJobError) as error:
        raise InvalidError(str(error)) from None
    for note in notes:
        _log.warning("%s", note)
    return document
