"""The kinds of jobs that convert."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from paddlecrew.api.job import GROUP, KIND, VERSION
from paddlecrew.api.model import Json
from paddlecrew.api.spec import KUEUE_LABEL, JobSpec

from ..validation import Problem
from .fields import Fields, Source

# Each is a module here and its function. They are loaded only for such a job.
_CONVERTERS = {
    ("kubeflow.org/v1", "PaddleJob"): ("kubeflow", "paddle_job"),
    ("kubeflow.org/v1", "PyTorchJob"): ("kubeflow", "pytorch_job"),
    ("batch.paddlepaddle.org/v1", "PaddleJob"): ("paddle_operator", "paddle_job"),
}
OTHER_KINDS = tuple(kind for _, kind in _CONVERTERS)
_OTHER_GROUPS = ("kubeflow.org", "paddlepaddle.org")


def is_other_job(document: Mapping[str, Any]) -> bool:
    """Also for a kind of theirs that does not convert, so that it is refused with the reason."""
    group = str(document.get("apiVersion")).partition("/")[0]
    return document.get("kind") in OTHER_KINDS or (group.endswith(_OTHER_GROUPS) and document.get("kind") != KIND)


def convert(document: Json, entrypoint: list[str] | None = None) -> tuple[Json, list[Problem]]:
    """The TrainingJob, not yet checked, and notes on the original's fields. Raises InvalidJobError.

    `entrypoint` stands in for the image's, where a container has no command.
    """
    job = Fields(_without_nulls(document))
    home = _CONVERTERS.get((job.require("apiVersion", str), job.require("kind", str)))
    if not home:
        known = ", ".join(f"{kind} of {version}" for version, kind in _CONVERTERS)
        job.refuse(f"must be {KIND}, or one that converts: {known}", "kind")
    converter = getattr(import_module(f"{__package__}.{home[0]}"), home[1])
    job.take("status", dict)
    metadata = job.require("metadata", dict)
    queued = KUEUE_LABEL in Fields(metadata, ("metadata",)).take("labels", dict, {})
    spec = converter(Source(job.section("spec"), str(metadata.get("name")), queued, entrypoint))
    in_order = {name: spec.pop(name) for field in JobSpec.model_fields.values() if (name := field.alias) in spec}
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": KIND,
        "metadata": metadata,
        "spec": in_order | spec,
    }, job.notes()


def _without_nulls(value: Any) -> Any:
    """To their controllers a null is an absent field, while in our templates it removes a default.

    The result shares nothing with the original, nor one role with another, as YAML's aliases do.
    """
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
